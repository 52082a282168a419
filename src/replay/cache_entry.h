// What is known of one signature in one state of the program: the paths that were traced and their
// plan, or why there are none. Only its counters change; a new path makes a new entry.
#pragma once

#include "replay/front_end_call.h"
#include "replay/path.h"

namespace opscope::replay {

class CacheEntry {
 public:
  /// Runs the call under the tracer. `reason` says why, unless it is the function's first trace.
  /// With `base`, whose `inputs` these are, adds a path to its own.
  CacheEntry(FrontEndCall& call, const std::shared_ptr<const TraceSettings>& settings,
             const std::string& reason, const CacheEntry* base = nullptr,
             const Tensors& inputs = {});
  /// An entry that only sends a signature's calls to eager.
  CacheEntry(const CallSignature& signature, FallbackReason why);

  /// If it holds for the call, gives the graph's inputs: the arguments, then what was captured.
  StateGuards::GuardResult match(const CallSignature& signature, Tensors& inputs) const;

  [[nodiscard]] const std::vector<std::string>& input_names() const { return input_names_; }
  /// Null for one that only sends calls to eager.
  [[nodiscard]] std::shared_ptr<const StateGuards> first_guards() const {
    return fallback || guards_.empty() ? nullptr : guards_.front();
  }
  /// Such as "dimension 1 of x", for the first argument whose sizes are not the traced ones.
  [[nodiscard]] std::string varying_dimensions(const CallSignature& signature) const;
  [[nodiscard]] const Path& path_of(const RunState& run) const;
  /// The paths joined, without what they save for backward.
  [[nodiscard]] graph::Graph forward_graph() const;

  std::string key;
  std::string key_without_sizes;
  std::optional<FallbackReason> fallback;
  std::vector<std::shared_ptr<const Path>> paths;
  graph::Graph joined;
  std::shared_ptr<ExecutionPlan> plan;
  std::shared_ptr<Constants> constants;
  std::shared_ptr<CompileFailure> failure = std::make_shared<CompileFailure>();
  ModuleCalls calls;
  size_t bytes = 0;  // An estimate.

  int unused_traces = 0;  // Of this signature, in a row, before this one.
  std::atomic<uint64_t> last_use = 0;
  std::atomic<uint64_t> uses = 0;
  std::atomic<uint64_t> misses = 0;  // Failed guards in a row.
  std::atomic<bool> can_add_path = true;

 private:
  /// Not owned: if the program frees one, it now uses another.
  struct Captured {
    WeakTensor tensor;
    TensorMetadata metadata;
  };

  void trace(FrontEndCall& call, const TraceSettings& settings, const Tensors& inputs);
  void add_path(Tracer& tracer, TracedCall& seen, Edges edges, const CallSignature& signature,
                const TraceSettings& settings);

  std::vector<std::shared_ptr<const StateGuards>> guards_;
  std::vector<std::string> input_names_;
  std::vector<Captured> captured_;
  // Arguments that the function can also get at otherwise. The trace cannot tell the uses apart.
  std::vector<std::pair<size_t, WeakTensor>> state_arguments_;
  std::vector<int64_t> offsets_;  // Of the inputs, if an operator depends on them.
};

}  // namespace opscope::replay
