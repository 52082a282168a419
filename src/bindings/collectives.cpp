// Binds what python/opscope/_distributed.py needs.
#include "record/collectives.h"

#include "bindings/bindings.h"
#include "record/recorder.h"

namespace opscope::bindings {
namespace {

namespace nb = nanobind;

/// pybind11 keeps an object's address first in its Python object. It serves only as a key.
const void* address_of_work(nb::handle work) {
  const bool has_room =
      Py_TYPE(work.ptr())->tp_basicsize > static_cast<Py_ssize_t>(sizeof(PyObject));
  return has_room ? *reinterpret_cast<const void* const*>(work.ptr() + 1) : nullptr;
}

nb::object call_wait(nb::handle wait, const nb::args& args, const nb::kwargs& kwargs) {
  const void* work = args.empty() ? nullptr : address_of_work(args[0]);
  record::begin_wait(work);
  PyObject* result = PyObject_Call(wait.ptr(), args.ptr(), kwargs.ptr());
  if (result != nullptr) {
    record::end_wait(work, {});
    return nb::steal(result);
  }
  nb::python_error error;
  const std::string text = nb::repr(error.value()).c_str();
  record::end_wait(work, {text.data(), text.size()});
  error.restore();
  return {};
}

}  // namespace

void bind_collectives(nb::module_& module) {
  module.def("observe_collectives", [] {
    const record::Engine* engine = record::Recorder::get().engine();
    return engine != nullptr && engine->observe_collectives();
  });
  module.def("call_wait", call_wait);
}

}  // namespace opscope::bindings
