#include "record/span_api.h"

#include "record/events.h"
#include "record/recorder.h"

namespace opscope::record {

const SpanApi& span_api() {
  static constexpr SpanApi kApi = {[]() noexcept { return Recorder::is_active(); },
                                   []() noexcept { return Recorder::epoch(); },
                                   [](const void* key, uint32_t module) noexcept {
                                     begin_forward(key);
                                     begin_module(key, ModuleId{module});
                                   },
                                   [](const void* key, Text name) noexcept {
                                     begin_compile_phase(key, {name.data, name.size});
                                   },
                                   [](format::Note note, Text text) noexcept {
                                     note_compilation(note, {text.data, text.size});
                                   },
                                   end_span};
  return kApi;
}

}  // namespace opscope::record
