#include "replay/module_calls.h"

#include <ATen/SequenceNumber.h>

namespace opscope::replay {

void ModuleCalls::restart() {
  repeats_.clear();
  current_ = 0;
}

void ModuleCalls::enter(const void* module) {
  const uint32_t repeat = repeats_[{current_, module}]++;
  const auto [entry, is_new] = numbers_.try_emplace({current_, module, repeat}, calls_.size());
  if (is_new) calls_.push_back({current_, module});
  current_ = entry->second;
}

ModuleSpans::ModuleSpans(const ModuleCalls& calls, SpanSink sink)
    : calls_(calls.all()),
      sink_(std::move(sink)),
      sequence_numbers_(calls_.size(), at::sequence_number::get_and_increment()) {}

void ModuleSpans::move_to(uint32_t call) {
  while (current_ != call) {
    uint32_t next = call;
    while (next != 0 && calls_[next].parent != current_) next = calls_[next].parent;
    if (next == 0) {
      sink_.end(&sequence_numbers_[current_]);
      current_ = calls_[current_].parent;
    } else {
      sink_.begin(&sequence_numbers_[next], next);
      sequence_numbers_[next] = at::sequence_number::get_and_increment();
      current_ = next;
    }
  }
}

}  // namespace opscope::replay
