// What a front end, Python's or LibTorch's, provides for one call of a traced function.
#pragma once

#include "replay/call_signature.h"
#include "replay/module_calls.h"
#include "replay/tracer.h"

namespace opscope::replay {

/// Checks what a trace assumed of the program's own state, such as a module's training flag.
class StateGuards {
 public:
  enum class GuardResult : uint8_t {
    kPassed,
    kFailed,
    kInvalidated,  // A tensor or a module was replaced, so they are unlikely ever to hold again.
  };

  virtual ~StateGuards() = default;
  [[nodiscard]] virtual GuardResult check() const = 0;
};

/// What the front end saw of a call that ran under the tracer.
struct TracedCall {
  struct TensorName {
    std::string name;
    bool is_state = false;  // The function can get at it without being passed it.
  };

  Tensors outputs;  // Each only once.
  std::shared_ptr<const void> structure;
  std::shared_ptr<const StateGuards> guards;
  std::unordered_map<const c10::TensorImpl*, TensorName> tensors = {};
  std::unordered_map<const void*, std::string> module_paths = {};
};

class FrontEndCall {
 public:
  virtual ~FrontEndCall() = default;

  CallSignature signature;
  /// Set if an argument has no place in a signature.
  std::optional<std::string> unsupported_reason;
  /// For run_traced(): those of a trace that differs only in sizes, which it may share.
  std::shared_ptr<const StateGuards> similar_guards;

  /// Runs the function, and keeps what it returns as the call's result.
  virtual void run() = 0;
  /// The same, while a tracer is active.
  virtual TracedCall run_traced(Tracer& tracer) = 0;
  /// Makes the call's result from a replay's outputs.
  virtual void finish(const void* structure, Tensors outputs) = 0;
  /// After run(): the tensors of the result, or nothing if it has another structure.
  virtual std::optional<Tensors> outputs_like(const void* structure) = 0;

  /// The program's current file:line.
  virtual std::string source() = 0;
  /// Call while handling an error from a replay. False if eager must not be tried instead, as when
  /// the user has interrupted it.
  virtual bool clear_error() { return true; }
  /// Runs work that does not touch the front end.
  virtual void run_unlocked(c10::function_ref<void()> work) { work(); }
  /// Nothing unless modules are being recorded.
  virtual std::optional<SpanSink> span_sink(const ModuleCalls& /*calls*/) { return std::nullopt; }
};

}  // namespace opscope::replay
