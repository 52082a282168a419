// A graph on its way from trace to fused program: passes, profiling runs, then fusion.
#pragma once

#include <span>

#include "graph/pipeline.h"
#include "replay/program.h"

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

class Plan {
 public:
  /// Runs the passes that need no profile.
  Plan(graph::Graph trace, Tensors constants, std::shared_ptr<const Settings> settings);

  bool run(Tensors inputs, Run& run) const { return program()->run(std::move(inputs), run); }
  /// Call after a run that finished. The one that ends profiling runs the remaining passes.
  void count_run();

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
