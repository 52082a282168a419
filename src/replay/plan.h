// A graph on its way from trace to fused program: passes, profiling runs, then fusion.
#pragma once

#include <span>

#include "graph/pipeline.h"
#include "replay/program.h"
#include "replay/refusal.h"

namespace opscope::replay {

struct Settings {
  std::string name;
  bool optimize = true;
  bool check = false;
  int64_t nderivs = 1;
  int64_t profile_runs = 3;
  size_t cache_size = 64;
  graph::Reporting reporting = {};
};

/// The first failure to compile one of an entry's graphs. Its calls run eagerly from then on. Any
/// thread may use it.
class CompileFailure {
 public:
  /// False if `compile` fails. A dump that cannot be written is the user's to mend, and is thrown.
  bool attempt(c10::function_ref<void()> compile);
  [[nodiscard]] std::optional<Refusal> refusal() const;

 private:
  std::once_flag once_;
  std::atomic<bool> has_failed_ = false;
  std::string reason_;
};

class Plan {
 public:
  /// Runs the passes that need no profile.
  Plan(graph::Graph trace, Tensors constants, std::shared_ptr<const Settings> settings);
  /// Runs no pass, now or later.
  Plan(graph::Graph trace, const Tensors& constants);

  bool run(Tensors inputs, Run& run) const { return program()->run(std::move(inputs), run); }
  /// Call after a run that finished. The one that ends profiling runs the remaining passes.
  void count_run(CompileFailure& failure);

  /// Without the profile nodes.
  [[nodiscard]] graph::Graph graph() const;

 private:
  [[nodiscard]] std::shared_ptr<const Program> program() const;
  std::vector<graph::Operand> evaluate(const graph::Node& node, std::span<const int64_t> ids);
  void release_unused_constants(const graph::Graph& graph);
  void end_profiling();

  std::shared_ptr<const Settings> settings_;
  Tensors constants_;
  graph::ShapeProfile profile_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Program> program_;
};

}  // namespace opscope::replay
