// Where does a compiled function leave its graphs, and what does that cost?
#pragma once

#include <set>

#include "analysis/analysis.h"

namespace opscope::analysis {

struct GraphBreakCost {
  std::set<std::string> modules;  // The innermost that it interrupts.
  uint64_t steps = 0;             // In which it ran, but for the first if there are others.
  int64_t total_ns = 0;           // In those steps.

  GraphBreakCost& operator+=(const GraphBreakCost& other);
  void serialize(auto& archive) { archive(modules, steps, total_ns); }
};

struct GraphBreakStats {
  std::map<std::pair<std::string, std::string>, GraphBreakCost> breaks;  // By source and reason.

  void merge(GraphBreakStats&& later) { add_by_key(breaks, later.breaks); }
  void serialize(auto& archive) { archive(breaks); }
};

std::unique_ptr<Analysis> make_analysis(GraphBreakStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
