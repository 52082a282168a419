#include "replay/python/python_call.h"

#include <torch/csrc/Device.h>
#include <torch/csrc/Dtype.h>

#include "replay/python/program_state.h"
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

/// It changes if the modes do, or the tensors' sizes.
std::string key_of(const Tensors& tensors) {
  CallSignature signature;
  for (const at::Tensor& tensor : tensors) signature.add_tensor(tensor);
  signature.finish();
  return signature.key();
}

}  // namespace

PythonCall::PythonCall(FunctionContext& context, py::handle arguments, py::handle keywords)
    : context_(context), arguments_(arguments), keywords_(keywords) {
  add_argument(arguments.ptr(), 0);
  if (keywords && PyDict_GET_SIZE(keywords.ptr()) > 0) add_items(keywords.ptr(), 0);
  signature.finish();
}

void PythonCall::add_argument(PyObject* object, int depth) {
  constexpr int kDeepest = 64;
  constexpr size_t kMostValuesInObjects = 10'000;
  if (open_objects_ != 0 && ++values_in_objects_ > kMostValuesInObjects) {
    unsupported_reason = "the objects among its arguments hold more than 10,000 values";
  }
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
  if (object == Py_None || PyBool_Check(object) || THPDtype_Check(object)) {
    signature.add(object);
  } else if (THPDevice_Check(object)) {
    const at::Device& device = reinterpret_cast<THPDevice*>(object)->device;
    signature.add(device.type());
    signature.add(device.index());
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
    unsupported_reason = "an argument is nested too deeply";
  } else if (PyTuple_CheckExact(object) || PyList_CheckExact(object)) {
    if (PyList_CheckExact(object) && !add_object(object)) return;
    signature.add(PySequence_Fast_GET_SIZE(object));
    for (const py::handle element : py::handle(object)) add_argument(element.ptr(), depth + 1);
  } else if (PyDict_CheckExact(object)) {
    if (add_object(object)) add_items(object, depth);
  } else {
    add_other(object, depth);
  }
}

// False if it has come before, in which case its place stands for it.
bool PythonCall::add_object(PyObject* object) {
  const auto [found, is_new] = places_.emplace(object, objects_.size());
  signature.add(found->second);
  if (is_new) objects_.push_back(py::reinterpret_borrow<py::object>(object));
  return is_new;
}

void PythonCall::add_items(PyObject* dict, int depth) {
  signature.add(PyDict_GET_SIZE(dict));
  for (const auto& [key, value] : py::reinterpret_borrow<py::dict>(dict)) {
    add_argument(key.ptr(), depth + 1);
    add_argument(value.ptr(), depth + 1);
  }
}

bool PythonCall::has_only_dict(PyObject* object) {
  constexpr size_t kMostClasses = 256;
  auto& classes = context_.classes;
  if (const auto found = classes.find(Py_TYPE(object)); found != classes.end()) {
    return found->second.second;
  }
  const bool answer = context_.helpers.attr("has_only_dict")(py::handle(object)).cast<bool>();
  if (classes.size() < kMostClasses) {
    classes[Py_TYPE(object)] = {context_.owned_objects.hold(py::type::of(object)), answer};
  }
  return answer;
}

void PythonCall::add_other(PyObject* object, int depth) {
  py::object parts;
  try {
    parts = has_only_dict(object) ? owned(PyObject_GenericGetDict(object, nullptr))
                                  : context_.helpers.attr("argument_parts")(py::handle(object));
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
    identities_.push_back(py::type::of(object));
    // The parts of a value, such as a range, are no dict and no list.
    const bool is_dict = PyDict_Check(parts.ptr());
    const auto is_container = [](py::handle it) {
      return PyDict_Check(it.ptr()) || PyList_Check(it.ptr());
    };
    const bool is_object = is_dict || (!PyTuple_Check(object) && is_container(*parts.begin()));
    if (is_object && !add_object(object)) return;
    open_objects_ += is_dict ? 1 : 0;
    is_dict ? add_items(parts.ptr(), depth) : add_argument(parts.ptr(), depth + 1);
    open_objects_ -= is_dict ? 1 : 0;
  }
}

py::list PythonCall::objects() const {
  py::list list;
  for (const py::object& object : objects_) list.append(object);
  return list;
}

void PythonCall::run() {
  if (context_.checks && !unsupported_reason)
    objects_before_ = context_.helpers.attr("Arguments")(objects());
  result = owned(PyObject_Call(context_.function.ptr(), arguments_.ptr(), keywords_.ptr()));
}

TracedCall PythonCall::run_traced(Tracer& tracer) {
  const auto similar = std::static_pointer_cast<const PythonStateGuards>(similar_guards);
  const std::string key = key_of(signature.tensors());
  const py::object seen = context_.helpers.attr("run_traced")(
      context_.function, arguments_,
      keywords_ ? py::reinterpret_borrow<py::dict>(keywords_) : py::dict(), objects(),
      similar ? similar->state() : py::none());
  result = seen.attr("result");
  if (key_of(signature.tensors()) != key) {
    tracer.fall_back("it changes the sizes of its arguments, or leaves a mode changed");
  }
  py::list identities;
  for (const py::object& identity : identities_) identities.append(identity);
  const py::object guards = seen.attr("guards");
  TracedCall traced = {
      to_tensors(seen.attr("outputs")), context_.owned_objects.hold(seen.attr("structure")),
      similar && guards.is(similar->state())
          ? similar
          : std::make_shared<const PythonStateGuards>(context_.owned_objects, guards, identities)};
  const auto field = [](py::handle row, int i) { return PyTuple_GetItem(row.ptr(), i); };
  const auto name_tensors = [&](const py::object& rows, bool is_state) {
    for (const py::handle row : rows) {
      TracedCall::TensorName& named =
          traced.tensors[to_tensor(field(row, 0)).unsafeGetTensorImpl()];
      if (named.name.empty()) named.name = to_string(field(row, 1));
      named.is_state |= is_state;
    }
  };
  const py::object state = seen.attr("state");
  name_tensors(seen.attr("arguments"), false);
  name_tensors(state.attr("tensors"), true);
  for (const py::handle row : state.attr("modules")) {
    traced.module_paths[field(row, 0)] = to_string(field(row, 1));
  }
  return traced;
}

void PythonCall::finish(const void* structure, Tensors outputs) {
  static PyObject* const build = PyUnicode_InternFromString("build");
  const py::object builder = owned(PyObject_GetAttr(handle_at(structure).ptr(), build));
  result = builder(to_python(outputs), objects());
}

std::optional<Tensors> PythonCall::outputs_like(const void* structure) {
  const py::object tensors = handle_at(structure).attr("tensors_if_alike")(result, objects_before_);
  return tensors.is_none() ? std::nullopt : std::optional(to_tensors(tensors));
}

std::string PythonCall::source() {
  const py::gil_scoped_acquire gil;
  const py::error_scope pending;
  return innermost_source(context_.libraries);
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
