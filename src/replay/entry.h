// What is known of one signature in one state of the program: the paths that were traced and their
// plan, or why there are none. Only its counters change; a new path makes a new entry.
#pragma once

#include "replay/call.h"
#include "replay/path.h"

namespace opscope::replay {

class Entry {
 public:
  /// Runs the call under the tracer. `reason` says why, unless it is the function's first trace.
  /// With `base`, whose `inputs` these are, adds a path to its own.
  Entry(Call& call, const std::shared_ptr<const Settings>& settings, const std::string& reason,
        const Entry* base = nullptr, const Tensors& inputs = {});
  /// An entry that only sends a signature's calls to eager.
  Entry(const Signature& signature, Refusal why);

  /// If it holds for the call, gives the graph's inputs: the arguments, then what was captured.
  Assumptions::Verdict match(const Signature& signature, Tensors& inputs) const;

  [[nodiscard]] const std::vector<std::string>& input_names() const { return input_names_; }
  [[nodiscard]] const Path& path_of(const Run& run) const;
  /// The paths joined, without what they save for backward.
  [[nodiscard]] graph::Graph forward_graph() const;

  std::string key;
  std::string family;
  std::optional<Refusal> refusal;
  std::vector<std::shared_ptr<const Path>> paths;
  graph::Graph joined;
  std::shared_ptr<Plan> plan;
  std::shared_ptr<Constants> constants;
  std::shared_ptr<CompileFailure> failure = std::make_shared<CompileFailure>();
  ModuleCalls calls;

  int fruitless_traces = 0;  // Of this signature, in a row, before this one.
  std::atomic<uint64_t> last_use = 0;
  std::atomic<uint64_t> uses = 0;
  std::atomic<uint64_t> misses = 0;  // Failed guards in a row.
  std::atomic<bool> can_grow = true;

 private:
  /// Not owned: if the program lets go of one, it now uses another.
  struct Captured {
    WeakTensor tensor;
    Layout layout;
  };

  void trace(Call& call, const Settings& settings, const Tensors& inputs);
  void add_path(Tracer& tracer, Observation& seen, Edges edges, const Signature& signature,
                const Settings& settings);

  std::vector<std::shared_ptr<const Assumptions>> assumptions_;
  std::vector<std::string> input_names_;
  std::vector<Captured> captured_;
  // Arguments that the function can also get at otherwise. The trace cannot tell the uses apart.
  std::vector<std::pair<size_t, WeakTensor>> pinned_;
  std::vector<int64_t> offsets_;  // Of the inputs, if an operator depends on them.
};

}  // namespace opscope::replay
