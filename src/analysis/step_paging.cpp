#include "analysis/step_paging.h"

#include "analysis/statistics.h"

namespace opscope::analysis {
namespace {

constexpr std::array kParts = {&StepPaging::trimming, &StepPaging::elsewhere};
// The share of the steps that lies beyond each end of a part's range.
constexpr double kTrimmingTail = 0.1;
constexpr double kElsewhereTail = 0.25;  // Any heap grows to a new size in a few early steps.

StepPaging::Part part_of(std::vector<int64_t> ns, double tail) {
  std::ranges::sort(ns);
  return {static_cast<double>(quantile(ns, kMedianShare)),
          static_cast<double>(quantile(ns, 1 - tail) - quantile(ns, tail))};
}

}  // namespace

StepPaging StepPaging::of(std::span<const Event> steps, double fault_ns) {
  std::vector<double> faults;
  std::vector<int64_t> trimming_ns;
  std::vector<int64_t> elsewhere_ns;
  for (const Event& step : steps) {
    const Event::StepInfo& info = step.step_info;
    const double other_faults = faults.emplace_back(info.page_faults) - info.regained_pages;
    const double all_ns = 1000.0 * info.paging_us;
    const double other_ns = std::clamp(other_faults * fault_ns, 0.0, all_ns);
    elsewhere_ns.push_back(std::llround(other_ns));
    trimming_ns.push_back(std::llround(all_ns - other_ns));
  }
  return {fault_ns, median(std::move(faults)), part_of(std::move(trimming_ns), kTrimmingTail),
          part_of(std::move(elsewhere_ns), kElsewhereTail)};
}

void StepPaging::add_weighted(const StepPaging& one, double weight) {
  fault_ns += one.fault_ns * weight;
  faults += one.faults * weight;
  for (const auto part : kParts) {
    (this->*part).median_ns += (one.*part).median_ns * weight;
    (this->*part).range_ns += (one.*part).range_ns * weight;
  }
}

PagingComparison::PagingComparison(const StepPaging& before, const StepPaging& after,
                                   bool is_same_program)
    : before_scale_(std::min(1.0, after.fault_ns / before.fault_ns)),
      after_scale_(std::min(1.0, before.fault_ns / after.fault_ns)) {
  for (const auto part : kParts) {
    if (is_same_program && part == &StepPaging::trimming) continue;
    const double change_ns = change_of((before.*part).median_ns, (after.*part).median_ns);
    const double range_ns =
        (before.*part).range_ns * before_scale_ + (after.*part).range_ns * after_scale_;
    by_code_ns_ += change_ns - std::clamp(change_ns, -range_ns, range_ns);
  }
}

double PagingComparison::by_chance_ns(double before_ns, double after_ns) const {
  const double change_ns = change_of(before_ns, after_ns);
  return std::clamp(change_ns - by_code_ns_, std::min(0.0, change_ns), std::max(0.0, change_ns));
}

}  // namespace opscope::analysis
