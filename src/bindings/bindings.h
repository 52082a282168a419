// The parts of the `opscope._core` extension.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

namespace opscope::bindings {

void bind_recording(nanobind::module_& module);
void bind_calibration(nanobind::module_& module);
void bind_collectives(nanobind::module_& module);
void bind_compiled_regions(nanobind::module_& module);
void bind_reports(nanobind::module_& module);
void bind_exports(nanobind::module_& module);

/// Bytes that are not UTF-8 become U+FFFD.
inline nanobind::str to_str(std::string_view text) {
  return nanobind::steal<nanobind::str>(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

/// Calls `take` with the text as UTF-8, in which a lone surrogate is escaped.
template <class Take>
auto with_utf8(const nanobind::str& text, Take take) {
  Py_ssize_t size = 0;
  if (const char* utf8 = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) {
    return take(std::string_view(utf8, static_cast<size_t>(size)));
  }
  PyErr_Clear();
  const auto bytes = nanobind::steal<nanobind::bytes>(
      PyUnicode_AsEncodedString(text.ptr(), "utf-8", "backslashreplace"));
  return take(std::string_view(bytes.c_str(), bytes.size()));
}

inline nanobind::bytes to_bytes(std::string_view bytes) {
  return nanobind::bytes(bytes.data(), bytes.size());
}

inline std::string from_bytes(const nanobind::bytes& bytes) {
  return {bytes.c_str(), bytes.size()};
}

}  // namespace opscope::bindings
