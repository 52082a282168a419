// Which operator, backward node or scope took the time?
#pragma once

#include "analysis/analysis.h"
#include "analysis/origins.h"
#include "analysis/times.h"

namespace opscope::analysis {

struct OperatorStats {
  std::map<std::string, CallTimes> by_name;
  std::map<std::string, OriginNames> origins;  // Of the generated kernels among them.

  // Once it is finalized.
  CallTimes all;
  /// The most self time first. Without those that launched work and never returned.
  std::vector<std::pair<std::string, CallTimes>> ranked;

  void merge(OperatorStats&& later) {
    add_by_key(by_name, later.by_name);
    add_by_key(origins, later.origins);
  }
  void extrapolate(const Extrapolation& to_all) {
    for (auto& entry : by_name) entry.second.extrapolate(to_all);
  }
  void serialize(auto& archive) { archive(by_name, origins); }
  void finalize(const ReportOptions& options);
};

std::unique_ptr<Analysis> make_analysis(OperatorStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
