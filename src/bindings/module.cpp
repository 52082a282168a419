#include <system_error>

#include "bindings/bindings.h"
#include "io/read_error.h"

namespace nb = nanobind;

NB_MODULE(_core, module) {
  using opscope::bindings::to_str;
  module.attr("version") = OPSCOPE_VERSION;
  static PyObject* const trace_error = PyErr_NewExceptionWithDoc(
      "opscope.TraceError", "A trace is missing or cannot be read.", PyExc_OSError, nullptr);
  module.attr("TraceError") = nb::handle(trace_error);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const opscope::io::ReadError& error) {
      PyErr_SetObject(trace_error, to_str(error.what()).ptr());
    } catch (const std::system_error& error) {
      // OSError picks the subclass, such as FileExistsError, from the number.
      PyErr_SetObject(PyExc_OSError,
                      nb::make_tuple(error.code().value(), to_str(error.what())).ptr());
    }
  });
  // Recordings and tables may rightly live until the interpreter exits.
  nb::set_leak_warnings(false);
  opscope::bindings::bind_recording(module);
  opscope::bindings::bind_compiled_regions(module);
  opscope::bindings::bind_reports(module);
  opscope::bindings::bind_exports(module);
}
