#include "adapters/cpython/source_lines.h"

#include <algorithm>
#include <atomic>

#include "adapters/cpython/frames.h"
#include "record/events.h"
#include "record/name_cache.h"

namespace opscope::cpython {
namespace {

using record::mix;
using record::NameCache;

// Leaked: operators may run during exit.
std::atomic<const std::vector<std::string>*> g_skipped = nullptr;

std::string path_as_utf8(PyObject* path) {
  return letters_as_utf8(PyUnicode_KIND(path), PyUnicode_DATA(path), PyUnicode_GET_LENGTH(path));
}

std::string_view stored_bytes(PyObject* text) {
  return {static_cast<const char*>(PyUnicode_DATA(text)),
          static_cast<size_t>(PyUnicode_GET_LENGTH(text)) * PyUnicode_KIND(text)};
}

bool is_skipped(PyObject* path) {
  return PyUnicode_IS_ASCII(path) ? is_in_skipped_folder(stored_bytes(path))
                                  : is_in_skipped_folder(path_as_utf8(path));
}

[[gnu::hot]] uint64_t thread_position() {
  PythonFrame* frame = current_frame();
  return frame == nullptr ? 0 : NameCache::fingerprint(frame) ^ instruction_of(*frame);
}

[[gnu::hot]] record::SourceLine user_source_line() {
  for (PythonFrame* frame = current_frame(); frame != nullptr; frame = caller_of(*frame)) {
    PyObject* executable = executable_of(*frame);
    if (executable == nullptr || !PyCode_Check(executable)) continue;
    auto& code = *reinterpret_cast<PyCodeObject*>(executable);
    const auto offset = static_cast<int>(offset_in(*frame, &code));
    if (offset < 0 || is_skipped(code.co_filename)) continue;
    // A freed code object's address is reused, so the fingerprint is of what decides the text.
    const std::string_view lines(PyBytes_AS_STRING(code.co_linetable),
                                 std::min<size_t>(PyBytes_GET_SIZE(code.co_linetable), 32));
    const uint64_t place = mix(NameCache::fingerprint(&code) ^
                               (static_cast<uint64_t>(code.co_firstlineno) << 32U | offset));
    return {mix(place ^ NameCache::fingerprint(stored_bytes(code.co_filename))) ^
                NameCache::fingerprint(lines),
            &code, offset};
  }
  return {};
}

std::string line_text(const record::SourceLine& line) {
  auto* code = static_cast<PyCodeObject*>(line.code);
  return path_as_utf8(code->co_filename) + ":" +
         std::to_string(PyCode_Addr2Line(code, line.offset));
}

}  // namespace

bool is_in_skipped_folder(std::string_view path) {
  const std::vector<std::string>* skipped = g_skipped;
  return skipped != nullptr &&
         std::ranges::any_of(*skipped, [path](const auto& it) { return path.starts_with(it); });
}

void install_source_finder(std::vector<std::string> skipped) {
  g_skipped = new std::vector(std::move(skipped));
  record::set_source_finder({thread_position, user_source_line, line_text});
}

}  // namespace opscope::cpython
