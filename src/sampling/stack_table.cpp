#include "sampling/stack_table.h"

#include "record/name_cache.h"
#include "record/recorder.h"

namespace opscope::sampling {
namespace {

constexpr uint64_t kMostDefinitionBytes = uint64_t{8} << 20U;
constexpr int64_t kDefinitionBytes = 16;  // Without a text.

}  // namespace

const Function& unread_frames() {
  static const auto* const function = new Function{"(stack not read)"};
  return *function;
}

const Function& omitted_frames() {
  static const auto* const function = new Function{"(frames left out)", {}, 0, true};
  return *function;
}

size_t StackTable::KeyHash::operator()(const Key& key) const {
  return record::mix(reinterpret_cast<uintptr_t>(key.frame.function) ^
                     record::mix(uint64_t{key.caller} << 32U | key.frame.line));
}

StackTable::StackTable(record::Session& session) : session_(session) {
  const uint64_t keep_bytes = session.options().keep_bytes;
  budget_bytes_ = static_cast<int64_t>(
      std::min(kMostDefinitionBytes, keep_bytes != 0 ? keep_bytes / 8 : UINT64_MAX));
}

uint32_t StackTable::id_of(std::span<const Frame> frames) {
  uint32_t stack = 0;
  bool is_in_library = false;
  bool omits = false;
  for (const Frame& frame : frames) {
    const bool was_in_library = std::exchange(is_in_library, frame.function->is_library);
    const bool is_inner = was_in_library && is_in_library;
    if (omits && is_inner) continue;
    Key key{stack, frame};
    auto found = stacks_.find(key);
    const bool is_spent = spent_bytes_ > budget_bytes_;
    omits = found == stacks_.end() && (is_spent || (is_inner && 2 * spent_bytes_ > budget_bytes_));
    if (omits) found = stacks_.find(key = {stack, {&omitted_frames()}});
    stack = found != stacks_.end() ? found->second : define_stack(key);
    if (omits && is_spent) break;
  }
  return stack;
}

uint32_t StackTable::define_stack(const Key& key) {
  const uint32_t function = define_function(*key.frame.function);
  const auto id = static_cast<uint32_t>(stacks_.size() + 1);
  stacks_.emplace(key, id);
  record::Recorder::get().define(
      session_, format::PythonStackRecord{id, key.caller, function, key.frame.line});
  spent_bytes_ += kDefinitionBytes;
  return id;
}

uint32_t StackTable::define_function(const Function& function) {
  if (const auto found = functions_.find(&function); found != functions_.end())
    return found->second;
  record::Recorder& recorder = record::Recorder::get();
  const auto [file, is_new_file] = files_.try_emplace(function.file, files_.size() + 1);
  if (is_new_file) {
    recorder.define(session_, format::PythonFileRecord{file->second, function.is_library},
                    function.file);
    spent_bytes_ += kDefinitionBytes + std::ssize(function.file);
  }
  const auto id = static_cast<uint32_t>(functions_.size() + 1);
  functions_.emplace(&function, id);
  recorder.define(session_, format::PythonFunctionRecord{id, file->second, function.first_line},
                  function.name);
  spent_bytes_ += kDefinitionBytes + std::ssize(function.name);
  return id;
}

}  // namespace opscope::sampling
