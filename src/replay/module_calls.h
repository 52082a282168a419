// The calls of modules that a function makes, and their spans during a replay.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <tuple>
#include <vector>

namespace opscope::replay {

/// A tree. Call 0 is the function itself. A later trace gives the same numbers to the same calls.
class ModuleCalls {
 public:
  struct ModuleCall {
    uint32_t parent = 0;
    const void* module = nullptr;  // The front end's.
  };

  void restart();
  void enter(const void* module);
  void leave() { current_ = calls_[current_].parent; }

  [[nodiscard]] uint32_t current() const { return current_; }
  [[nodiscard]] const std::vector<ModuleCall>& all() const { return calls_; }

 private:
  std::vector<ModuleCall> calls_ = {{}};
  std::map<std::tuple<uint32_t, const void*, uint32_t>, uint32_t> numbers_;
  std::map<std::pair<uint32_t, const void*>, uint32_t> repeats_;
  uint32_t current_ = 0;
};

/// How the front end tells the recorder of a module call.
struct SpanSink {
  std::function<void(const void* key, uint32_t call)> begin;
  std::function<void(const void* key)> end;
};

/// Keeps the spans of the right calls open as a replay moves from node to node.
class ModuleSpans {
 public:
  ModuleSpans(const ModuleCalls& calls, SpanSink sink);
  ModuleSpans(const ModuleSpans&) = delete;
  ModuleSpans& operator=(const ModuleSpans&) = delete;
  ~ModuleSpans() { move_to(0); }

  void move_to(uint32_t call);

  /// For each call, an autograd sequence number that was drawn inside its span. That is how the
  /// recorder tells whose backward a node is.
  [[nodiscard]] const std::vector<uint64_t>& sequence_numbers() const { return sequence_numbers_; }

 private:
  const std::vector<ModuleCalls::ModuleCall>& calls_;
  SpanSink sink_;
  std::vector<uint64_t> sequence_numbers_;  // Their addresses are the spans' keys.
  uint32_t current_ = 0;
};

}  // namespace opscope::replay
