// Which rank do the others wait for, and where did its time go?
#pragma once

#include "analysis/analysis.h"
#include "analysis/rank_comparison.h"

namespace opscope::analysis {

struct RankStats {
  /// Once it is finalized: by rank, without a launcher, and none if no process was part of a group.
  std::vector<RankTimes> ranks;
  RankComparison comparison;  // Once it is finalized.

  void merge(RankStats&& later) { append(ranks, later.ranks); }
  void serialize(auto& archive) { archive(ranks); }
  void finalize(const ReportOptions& options);
};

/// Of the first few hundred steps, and only of processes that know their rank, so that it costs
/// other jobs nothing and long ones little.
struct EarlyRankStats : RankStats {};

std::unique_ptr<Analysis> make_analysis(RankStats& result, const ReportOptions& options);
std::unique_ptr<Analysis> make_analysis(EarlyRankStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
