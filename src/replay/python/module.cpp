// The extension module that opscope.tracing builds and loads. _native.py describes it.
#include "graph/text.h"
#include "replay/comparison.h"
#include "replay/function.h"
#include "replay/python/program_state.h"
#include "replay/python/python_call.h"

namespace opscope::replay::python {
namespace {

struct PythonFunction {
  FunctionContext context;
  Function function;  // Its entries refer to the context.
};

struct PythonFunctionObject {
  PyObject header;
  PythonFunction* traced;
};

PythonFunction*& traced_of(PyObject* self) {
  return reinterpret_cast<PythonFunctionObject*>(self)->traced;
}

void raise_as(const char* type, const char* text) {
  const py::object error = py::module_::import("opscope.tracing._traced_call").attr(type);
  PyErr_SetObject(error.ptr(), to_python(text).ptr());
}

template <class Body>
PyObject* translating_errors(Body body) {
  HANDLE_TH_ERRORS
  try {
    return py::object(body()).release().ptr();
  } catch (const Mismatch& error) {
    raise_as("ReplayMismatch", error.what());
  } catch (const graph::GraphError& error) {
    raise_as("GraphError", error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, error.path1().c_str());
  } catch (const std::invalid_argument& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  }
  throw py::error_already_set();
  END_HANDLE_TH_ERRORS
}

/// Autograd's nodes share the settings, and may outlive the interpreter, so these hold no object.
graph::CompileCallbacks python_callbacks(std::filesystem::path dump, bool time) {
  const auto send = [](const char* method, const auto&... arguments) {
    const py::gil_scoped_acquire gil;
    const py::error_scope pending;
    try {
      py::module_::import("opscope.tracing._reporting")
          .attr("REPORTER")
          .attr(method)(arguments()...);
    } catch (py::error_already_set& error) {
      error.discard_as_unraisable(method);
    }
  };
  const auto text = [](const std::string& value) { return [&value] { return to_python(value); }; };
  const auto number = [](const void* key) {
    return [key] { return reinterpret_cast<uintptr_t>(key); };
  };
  graph::CompileCallbacks callbacks = {
      std::move(dump),
      [=](const std::string& line) { send("print", text(line)); },
      [=](const void* key, const std::string& phase) { send("begin", number(key), text(phase)); },
      [=](const std::string& name, const std::string& why) {
        send("describe", text(name), text(why));
      },
      [=](const std::string& error) { send("fail", text(error)); },
      [=](const void* key) { send("end", number(key)); }};
  if (!time) callbacks.print = nullptr;
  return callbacks;
}

PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject*) {
  return translating_errors([&] {
    const auto given = py::reinterpret_borrow<py::tuple>(arguments);
    const py::object options = given[2];
    TraceSettings settings = {
        to_string(given[1]),
        options.attr("optimize").cast<bool>(),
        options.attr("check").cast<bool>(),
        options.attr("nderivs").cast<int64_t>(),
        options.attr("profile_runs").cast<int64_t>(),
        options.attr("cache_size").is_none() ? SIZE_MAX : options.attr("cache_size").cast<size_t>(),
        python_callbacks(options.attr("dump").cast<std::string>(),
                         options.attr("time").cast<bool>())};
    const py::object helpers = py::module_::import("opscope.tracing._traced_call");
    const py::capsule spans = helpers.attr("span_api")();
    py::object self = owned(type->tp_alloc(type, 0));
    traced_of(self.ptr()) =
        new PythonFunction{{given[0], helpers, helpers.attr("LIBRARIES"),
                            spans.get_pointer<const record::SpanApi>(), settings.check},
                           Function(std::move(settings))};
    return self;
  });
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (traced_of(self) == nullptr) return 0;
  Py_VISIT(traced_of(self)->context.function.ptr());
  for (PyObject* held : traced_of(self)->context.owned_objects.all()) Py_VISIT(held);
  return 0;
}

int clear(PyObject* self) {
  if (PythonFunction* traced = traced_of(self)) {
    traced->function.clear();
    traced->context.classes.clear();
    traced->context.function = py::none();
  }
  return 0;
}

void destroy(PyObject* self) {
  PyObject_GC_UnTrack(self);
  delete traced_of(self);
  PyTypeObject* type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject* call(PyObject* self, PyObject* arguments, PyObject* keywords) {
  return translating_errors([&] {
    PythonFunction& traced = *traced_of(self);
    PythonCall call(traced.context, arguments, keywords);
    traced.function.call(call);
    if (call.first_module) {
      traced.context.helpers.attr("replay_returned")(call.first_module, call.start_ticks);
    }
    return call.result;
  });
}

PyObject* graphs_for(PyObject* self, PyObject* packed) {
  return translating_errors([&] {
    PythonCall call(traced_of(self)->context, PyTuple_GetItem(packed, 0),
                    PyTuple_GetItem(packed, 1));
    const Function::Graphs graphs = traced_of(self)->function.graphs_for(call);
    const Tensors captured(graphs.inputs.begin() + graphs.argument_count, graphs.inputs.end());
    return py::make_tuple(to_python(to_text(graphs.shown)), to_python(to_text(graphs.forward)),
                          to_python(captured), to_python(graphs.constants));
  });
}

PyObject* statistics(PyObject* self, PyObject*) {
  return translating_errors([&] {
    const Function& function = traced_of(self)->function;
    py::list fallbacks;
    for (const Function::FallbackCount& fallback : function.fallbacks()) {
      fallbacks.append(
          py::make_tuple(to_python(fallback.reason), to_python(fallback.source), fallback.calls));
    }
    return py::make_tuple(function.replays(), fallbacks, function.cached());
  });
}

PyObject* clear_traces(PyObject* self, PyObject*) {
  traced_of(self)->function.clear();
  Py_RETURN_NONE;
}

/// A function for the patches of _patches.py. It does nothing outside a trace.
template <void (*kAction)(Tracer&, const py::tuple&)>
PyObject* while_tracing(PyObject*, PyObject* arguments) {
  return translating_errors([&] {
    Tracer* tracer = Tracer::current();
    if (tracer != nullptr) kAction(*tracer, py::reinterpret_borrow<py::tuple>(arguments));
    return py::bool_(tracer != nullptr && !tracer->fallback);
  });
}

void do_nothing(Tracer&, const py::tuple&) {}
void enter_module(Tracer& tracer, const py::tuple& given) { tracer.calls.enter(given[0].ptr()); }
void leave_module(Tracer& tracer, const py::tuple&) { tracer.calls.leave(); }
void add_alias(Tracer& tracer, const py::tuple& given) {
  tracer.add_alias(to_tensor(given[0]), to_tensor(given[1]));
}
void fall_back(Tracer& tracer, const py::tuple& given) {
  tracer.fall_back({to_string(given[0]), to_string(given[1]), given[2].ptr() == Py_True});
}

PyObject* was_used(PyObject*, PyObject* tensor) {
  return translating_errors([&] {
    const Tracer* tracer = Tracer::current();
    return py::bool_(tracer != nullptr && tracer->table.find(to_tensor(tensor)));
  });
}

PyObject* source(PyObject*, PyObject* skipped_prefixes) {
  return translating_errors([&] { return to_python(innermost_source(skipped_prefixes)); });
}

PyObject* attribute_getter(PyObject*, PyObject* arguments) {
  const auto given = py::reinterpret_borrow<py::tuple>(arguments);
  return translating_errors([&] { return make_get_attribute(given[0], given[1]); });
}

PyObject* make_module() {
  static PyMethodDef methods[] = {{"graphs_for", graphs_for, METH_VARARGS, nullptr},
                                  {"statistics", statistics, METH_NOARGS, nullptr},
                                  {"clear_traces", clear_traces, METH_NOARGS, nullptr},
                                  {}};
  static PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(create)},
                                {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                                {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                                {Py_tp_clear, reinterpret_cast<void*>(clear)},
                                {Py_tp_call, reinterpret_cast<void*>(call)},
                                {Py_tp_methods, methods},
                                {}};
  static PyType_Spec spec = {"opscope.tracing._replay.Function", sizeof(PythonFunctionObject), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, slots};
  static PyMethodDef functions[] = {
      {"innermost_source", source, METH_O, nullptr},
      {"make_get_attribute", attribute_getter, METH_VARARGS, nullptr},
      {"is_tracing", while_tracing<do_nothing>, METH_VARARGS, nullptr},
      {"enter_module", while_tracing<enter_module>, METH_VARARGS, nullptr},
      {"leave_module", while_tracing<leave_module>, METH_VARARGS, nullptr},
      {"add_alias", while_tracing<add_alias>, METH_VARARGS, nullptr},
      {"was_used", was_used, METH_O, nullptr},
      {"fall_back", while_tracing<fall_back>, METH_VARARGS, nullptr},
      {}};
  static PyModuleDef definition = {
      PyModuleDef_HEAD_INIT, "_replay", nullptr, -1, functions, nullptr, nullptr, nullptr, nullptr};
  return translating_errors([] {
    py::object module = owned(PyModule_Create(&definition));
    module.attr("Function") = owned(PyType_FromSpec(&spec));
    return module;
  });
}

}  // namespace
}  // namespace opscope::replay::python

PyMODINIT_FUNC PyInit__replay() { return opscope::replay::python::make_module(); }
