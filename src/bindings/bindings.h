// The two halves of the `opscope._core` extension.
#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

namespace opscope::bindings {

void bind_recording(nanobind::module_& module);
void bind_reports(nanobind::module_& module);

/// Bytes that are not UTF-8 become U+FFFD.
inline nanobind::str to_str(std::string_view text) {
  return nanobind::steal<nanobind::str>(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

}  // namespace opscope::bindings
