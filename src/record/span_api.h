// The recorder's spans for a library that is built apart from it, as the tracer's replay is. Only
// plain data and function pointers cross.
#pragma once

#include "record/engine.h"

namespace opscope::record {

struct SpanApi {
  bool (*is_recording)() noexcept;
  /// Changes whenever the numbers of modules start again.
  uint64_t (*epoch)() noexcept;
  void (*begin_module)(const void* key, uint32_t module) noexcept;
  void (*begin_compile_phase)(const void* key, Text name) noexcept;
  void (*note_compilation)(format::Note note, Text text) noexcept;
  void (*end)(const void* key) noexcept;
};

const SpanApi& span_api();

}  // namespace opscope::record
