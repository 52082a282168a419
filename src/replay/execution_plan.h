// Compiles and runs one graph: passes, profiling runs, then fusion.
#pragma once

#include <span>

#include "graph/pipeline.h"
#include "replay/fallback_reason.h"
#include "replay/program.h"

namespace opscope::replay {

struct TraceSettings {
  std::string name;
  bool optimize = true;
  bool check = false;
  int64_t nderivs = 1;
  int64_t profile_runs = 3;
  size_t cache_size = SIZE_MAX;  // Which leaves it to their memory.
  graph::CompileCallbacks callbacks = {};
};

/// The first failure to compile one of an entry's graphs. Its calls run eagerly from then on. Any
/// thread may use it.
class CompileFailure {
 public:
  /// False if `compile` fails. A dump that cannot be written is the user's to fix, and is thrown.
  bool attempt(c10::function_ref<void()> compile);
  [[nodiscard]] std::optional<FallbackReason> fallback() const;

 private:
  std::once_flag once_;
  std::atomic<bool> has_failed_ = false;
  std::string reason_;
};

class ExecutionPlan {
 public:
  /// Runs the passes that need no profile.
  ExecutionPlan(graph::Graph trace, Tensors constants,
                std::shared_ptr<const TraceSettings> settings);
  /// Runs no pass, now or later.
  ExecutionPlan(graph::Graph trace, const Tensors& constants);

  bool run(Tensors inputs, RunState& run) const { return program()->run(std::move(inputs), run); }
  /// Call after a run that finished. The one that ends profiling runs the remaining passes.
  void count_run(CompileFailure& failure);

  /// Those that it no longer uses are undefined.
  [[nodiscard]] const Tensors& constants() const { return constants_; }
  /// Without the profile nodes.
  [[nodiscard]] graph::Graph graph() const;

 private:
  [[nodiscard]] std::shared_ptr<const Program> program() const;
  std::vector<graph::Operand> evaluate(const graph::Node& node, std::span<const int64_t> ids);
  void release_unused_constants(const graph::Graph& graph);
  void end_profiling();

  std::shared_ptr<const TraceSettings> settings_;
  Tensors constants_;
  graph::ShapeProfile profile_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Program> program_;
};

}  // namespace opscope::replay
