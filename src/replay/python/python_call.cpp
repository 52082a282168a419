#include "replay/python/python_call.h"

#include "replay/python/state_guards.h"

namespace opscope::replay::python {
namespace {

py::handle handle_at(const void* address) {
  return static_cast<PyObject*>(const_cast<void*>(address));
}

Tensors to_tensors(const py::object& list) {
  Tensors tensors;
  for (const py::handle element : list) tensors.push_back(to_tensor(element));
  return tensors;
}

}  // namespace

PythonCall::PythonCall(FunctionContext& context, py::handle arguments, py::handle keywords)
    : context_(context), arguments_(arguments), keywords_(keywords) {
  add_argument(arguments.ptr(), 0);
  if (keywords && PyDict_GET_SIZE(keywords.ptr()) > 0) add_argument(keywords.ptr(), 0);
  signature.finish();
}

void PythonCall::add_argument(PyObject* object, int depth) {
  constexpr int kDeepest = 64;
  if (unsupported_reason) return;
  if (THPVariable_CheckExact(object)) {
    const at::Tensor& tensor = THPVariable_Unpack(object);
    if (is_plain(tensor)) return signature.add_tensor(tensor);
    unsupported_reason = "an argument is a sparse, nested, quantized, dual or meta tensor";
    return;
  }
  signature.add('O');
  signature.add(Py_TYPE(object));
  int overflow = 0;
  Py_ssize_t size = 0;
  if (object == Py_None || PyBool_Check(object)) {
    signature.add(object);
  } else if (PyLong_CheckExact(object)) {
    signature.add(PyLong_AsLongLongAndOverflow(object, &overflow));
    if (overflow != 0) unsupported_reason = "an argument is an integer of more than 64 bits";
  } else if (PyFloat_CheckExact(object)) {
    signature.add(PyFloat_AS_DOUBLE(object));
  } else if (PyUnicode_CheckExact(object)) {
    size = PyUnicode_GetLength(object) * PyUnicode_KIND(object);
    signature.add(size);
    signature.add(PyUnicode_GetLength(object));
    signature.add_bytes(
        {static_cast<const char*>(PyUnicode_DATA(object)), static_cast<size_t>(size)});
  } else if (depth == kDeepest) {
    unsupported_reason = "an argument contains itself, or is nested too deeply";
  } else if (PyTuple_CheckExact(object) || PyList_CheckExact(object)) {
    signature.add(PySequence_Fast_GET_SIZE(object));
    for (const py::handle element : py::handle(object)) add_argument(element.ptr(), depth + 1);
  } else if (PyDict_CheckExact(object)) {
    signature.add(PyDict_GET_SIZE(object));
    for (const auto& [key, value] : py::reinterpret_borrow<py::dict>(object)) {
      add_argument(key.ptr(), depth + 1);
      add_argument(value.ptr(), depth + 1);
    }
  } else {
    add_other(object, depth);
  }
}

void PythonCall::add_other(PyObject* object, int depth) {
  py::object parts;
  try {
    parts = context_.helpers.attr("argument_parts")(py::handle(object));
  } catch (const py::error_already_set& error) {
    if (!clear_error()) throw;
    unsupported_reason = "an argument cannot be inspected: " + summary_of(error);
    return;
  }
  if (PyUnicode_Check(parts.ptr())) {
    unsupported_reason = to_string(parts);
  } else if (parts.is_none()) {
    identities_.push_back(py::reinterpret_borrow<py::object>(object));
    signature.add(object);
  } else {
    identities_.push_back(py::reinterpret_borrow<py::object>(py::type::handle_of(object)));
    add_argument(parts.ptr(), depth + 1);
  }
}

void PythonCall::run() {
  result = owned(PyObject_Call(context_.function.ptr(), arguments_.ptr(), keywords_.ptr()));
}

TracedCall PythonCall::run_traced(Tracer& tracer) {
  const py::object seen = context_.helpers.attr("run_traced")(
      context_.function, arguments_,
      keywords_ ? py::reinterpret_borrow<py::dict>(keywords_) : py::dict());
  result = seen.attr("result");
  const PythonCall after(context_, arguments_, keywords_);
  const auto is_same = [](const at::Tensor& a, const at::Tensor& b) { return a.is_same(b); };
  if (after.signature.key() != signature.key() ||
      !std::ranges::equal(after.signature.tensors(), signature.tensors(), is_same)) {
    tracer.fall_back(
        "it changes the structure or the sizes of its arguments, or leaves a mode changed");
  }
  py::list identities;
  for (const py::object& identity : identities_) identities.append(identity);
  TracedCall traced = {
      to_tensors(seen.attr("outputs")), context_.owned_objects.hold(seen.attr("structure")),
      std::make_shared<PythonStateGuards>(context_.owned_objects, seen.attr("guards"), identities)};
  for (const py::handle row : seen.attr("tensors")) {
    TracedCall::TensorName& named =
        traced.tensors[to_tensor(row[py::int_(0)]).unsafeGetTensorImpl()];
    if (named.name.empty()) named.name = to_string(row[py::int_(1)]);
    named.is_state |= row[py::int_(2)].ptr() == Py_True;
  }
  for (const py::handle row : seen.attr("modules")) {
    traced.module_paths[row[py::int_(0)].ptr()] = to_string(row[py::int_(1)]);
  }
  return traced;
}

void PythonCall::finish(const void* structure, Tensors outputs) {
  static PyObject* const build = PyUnicode_InternFromString("build");
  const py::object builder = owned(PyObject_GetAttr(handle_at(structure).ptr(), build));
  result = owned(PyObject_CallOneArg(builder.ptr(), to_python(outputs).ptr()));
}

std::optional<Tensors> PythonCall::outputs_like(const void* structure) {
  const py::object tensors = handle_at(structure).attr("tensors_if_alike")(result);
  return tensors.is_none() ? std::nullopt : std::optional(to_tensors(tensors));
}

std::string PythonCall::source() {
  const py::gil_scoped_acquire gil;
  const py::error_scope pending;
  return to_string(context_.helpers.attr("source")());
}

bool PythonCall::clear_error() {
  try {
    throw;
  } catch (const py::error_already_set& error) {
    return error.matches(PyExc_Exception);
  } catch (python_error& error) {
    error.restore();
    if (PyErr_ExceptionMatches(PyExc_Exception) == 0) return false;
    PyErr_Clear();
    return true;
  } catch (const std::exception&) {
    return true;
  }
}

void PythonCall::run_unlocked(c10::function_ref<void()> work) {
  const py::gil_scoped_release no_gil;
  work();
}

std::optional<SpanSink> PythonCall::span_sink(const ModuleCalls& calls) {
  const record::SpanApi* spans = context_.spans;
  if (calls.all().size() == 1 || !spans->is_recording()) return std::nullopt;
  const py::object module_id = context_.helpers.attr("module_id");
  std::vector<uint32_t> ids;
  for (const ModuleCalls::ModuleCall& call : calls.all()) {
    ids.push_back(call.module != nullptr ? module_id(handle_at(call.module)).cast<uint32_t>() : 0);
    if (!first_module && call.module != nullptr) {
      first_module = py::reinterpret_borrow<py::object>(handle_at(call.module));
    }
  }
  start_ticks = context_.helpers.attr("read_ticks")();
  return SpanSink{[spans, ids = std::move(ids)](const void* key, uint32_t call) {
                    spans->begin_module(key, ids[call]);
                  },
                  spans->end};
}

}  // namespace opscope::replay::python
