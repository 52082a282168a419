// What does each operator receive, and from which line?
#pragma once

#include <compare>

#include "analysis/analysis.h"
#include "analysis/merged_argument.h"
#include "analysis/times.h"

namespace opscope::analysis {

struct OperatorSite {
  std::string name;
  std::string root;
  std::string module;
  std::string source;
  uint32_t product = 0;  // Which of its backward node's matrix products it is.

  auto operator<=>(const OperatorSite&) const = default;
  void serialize(auto& archive) { archive(name, root, module, source, product); }
};

/// The calls of one overload from one site.
struct OverloadCalls {
  CallTimes times;
  std::vector<MergedArgument> arguments;

  void serialize(auto& archive) { archive(times, arguments); }
};

struct CallStats {
  std::map<OperatorSite, std::vector<OverloadCalls>> sites;

  void add(const OperatorSite& site, const std::vector<OverloadCalls>& overloads);
  void merge(CallStats&& later) {
    for (const auto& [site, overloads] : later.sites) add(site, overloads);
  }
  void extrapolate(const Extrapolation& to_all) {
    for (auto& entry : sites) {
      for (OverloadCalls& calls : entry.second) calls.times.extrapolate(to_all);
    }
  }
  void serialize(auto& archive) { archive(sites); }
};

std::unique_ptr<Analysis> make_analysis(CallStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
