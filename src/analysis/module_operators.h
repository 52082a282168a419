// Which operators and nodes did each module run itself?
#pragma once

#include "analysis/analysis.h"
#include "analysis/times.h"

namespace opscope::analysis {

struct ModuleOperatorStats {
  std::map<std::array<std::string, 3>, CallTimes> times;  // By root, path and name.

  void merge(ModuleOperatorStats&& later) { add_by_key(times, later.times); }
  void extrapolate(const Extrapolation& to_all) {
    for (auto& entry : times) entry.second.extrapolate(to_all);
  }
  void serialize(auto& archive) { archive(times); }
};

std::unique_ptr<Analysis> make_analysis(ModuleOperatorStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
