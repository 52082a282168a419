#include "adapters/cpython/source_lines.h"

#include "adapters/cpython/interpreter_frames.h"
#include "record/events.h"
#include "record/name_cache.h"

namespace opscope::cpython {
namespace {

using record::mix;
using record::NameCache;

const std::vector<std::string>* g_skipped = nullptr;  // Leaked: operators may run during exit.

// PyUnicode_AsUTF8 would store its result in the string, which needs the GIL.
std::string path_as_utf8(PyObject* path) {
  std::string text;
  for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(path); ++i) {
    const Py_UCS4 letter = PyUnicode_READ_CHAR(path, i);
    const int more = letter < 0x80 ? 0 : letter < 0x800 ? 1 : letter < 0x10000 ? 2 : 3;
    text += static_cast<char>(more == 0 ? letter : 0xff80U >> more | letter >> 6 * more);
    for (int byte = more - 1; byte >= 0; --byte) {
      text += static_cast<char>(0x80U | (letter >> 6 * byte & 0x3fU));
    }
  }
  return text;
}

std::string_view stored_bytes(PyObject* text) {
  return {static_cast<const char*>(PyUnicode_DATA(text)),
          static_cast<size_t>(PyUnicode_GET_LENGTH(text)) * PyUnicode_KIND(text)};
}

bool is_skipped(PyObject* path) {
  const auto matches = [](std::string_view text) {
    for (const std::string& prefix : *g_skipped) {
      if (text.starts_with(prefix)) return true;
    }
    return false;
  };
  return PyUnicode_IS_ASCII(path) ? matches(stored_bytes(path)) : matches(path_as_utf8(path));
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
    const int offset = offset_in(*frame, code);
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

void install_source_finder(std::vector<std::string> skipped) {
  g_skipped = new std::vector(std::move(skipped));
  record::set_source_finder({thread_position, user_source_line, line_text});
}

}  // namespace opscope::cpython
