// What did compilation cost, and why was it repeated?
#pragma once

#include <set>

#include "analysis/analysis.h"

namespace opscope::analysis {

/// Siblings of one name are one. The attributor limits the depth.
struct PhaseTree {
  std::string name;
  uint64_t calls = 0;
  int64_t total_ns = 0;
  std::vector<PhaseTree> phases = {};

  void serialize(auto& archive) { archive(name, calls, total_ns, phases); }
};

/// One run of torch.compile or of opscope's tracer.
struct CompileRun {
  std::string function;
  std::string reason;  // Why it was compiled again.
  std::string error;
  uint64_t step = 0;
  uint64_t pid = 0;
  std::optional<uint64_t> rank;
  PhaseTree whole;
  std::vector<std::string> graph_breaks = {};

  /// The inputs and dimensions in guard failures such as "tensor 'x' size mismatch at index 1".
  [[nodiscard]] std::set<std::pair<std::string, int64_t>> varying_dimensions() const;

  void serialize(auto& archive) {
    archive(function, reason, error, step, pid, rank, whole, graph_breaks);
  }
};

struct CompileStats {
  std::vector<CompileRun> runs;

  void merge(CompileStats&& later) { append(runs, later.runs); }
  void serialize(auto& archive) { archive(runs); }
};

std::unique_ptr<Analysis> make_analysis(CompileStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
