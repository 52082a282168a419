// For `opscope.control`: the outermost calls and those inside them, as PaddlePaddle's profiler
// counts them.
#pragma once

#include "analysis/analysis.h"
#include "analysis/times.h"

namespace opscope::analysis {

struct OutermostCalls {
  CallTimes times;
  std::map<std::string, CallTimes> nested;

  OutermostCalls& operator+=(const OutermostCalls& other) {
    times += other.times;
    add_by_key(nested, other.nested);
    return *this;
  }
  void serialize(auto& archive) { archive(times, nested); }
};

using CallsByName = std::map<std::string, OutermostCalls>;

struct EventStats {
  CallsByName all;
  std::map<std::string, CallsByName> by_module;
  std::map<std::pair<uint32_t, std::string>, CallsByName> by_thread;  // And the process's title.

  void merge(EventStats&& later);
  void serialize(auto& archive) { archive(all, by_module, by_thread); }
};

std::unique_ptr<Analysis> make_analysis(EventStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
