// The mean steady step, and what a change would take off it.
#pragma once

#include "findings/finding.h"

namespace opscope::findings {

using analysis::Pattern;
using analysis::PatternTimes;

struct SteadyStep {
  explicit SteadyStep(const analysis::Results& results);

  uint64_t count = 0;  // Of all ranks.
  double ns = 0;       // Zero if there is none.
  bool on_gpu = false;
  double gpu_busy_ns = 0;
  double gpu_wait_ns = 0;  // Of the CPU.

  /// A step's part of a time that was summed over them all.
  [[nodiscard]] double mean_ns(int64_t sum_ns) const { return analysis::ratio(sum_ns, count); }
  [[nodiscard]] double share(double part_ns) const { return analysis::ratio(part_ns, ns); }
  [[nodiscard]] bool calls_for_change(const Finding& it) const {
    return it.is_alarm ||
           share(static_cast<double>(it.remedy.saving_ns.value_or(0))) >= kLeastSavingShare;
  }
  /// How much shorter it is without this time. The CPU's counts only where the GPU idles, and the
  /// GPU's only where the CPU waits for it.
  [[nodiscard]] double shortening_ns(double host_ns, double device_ns = 0) const;
  /// The same, without a saving if there is no step.
  [[nodiscard]] Remedy remedy(const PatternTimes& removed, std::string estimate,
                              std::string fix = {}, std::string source = {}) const;
  /// Adds the finding with its saving for a share, unless that is below `least_share`.
  void add_if_worthwhile(Finding finding, Remedy remedy, Findings& found,
                         double least_share = kLeastSavingShare) const;
  /// "12.0 ms a step (40.0%)", on the GPU if that matters more.
  [[nodiscard]] std::string describe(const PatternTimes& times) const;
};

/// What autograd adds to forward for one node: making it, saving its tensors and freeing them.
double cost_of_node_ns(const analysis::Overview& overview);

/// Where a pattern takes the most time, with repeated layers together.
struct PatternPlace {
  std::string words = {};   // " in h.[0-3].attn", or nothing.
  std::string module = {};  // The first of those.
  std::string module_type = {};
  std::string source = {};
};
PatternPlace place_of(const analysis::Results& results, Pattern pattern);

}  // namespace opscope::findings
