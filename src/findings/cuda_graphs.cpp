// Much of the GPU's work is replayed from CUDA graphs, and belongs to no module.
#include <fmt/format.h>

#include "findings/finding.h"
#include "model/units.h"

namespace opscope::findings {

void find_cuda_graphs(const analysis::Results& results, Findings& found) {
  constexpr double kLeastShare = 0.25;
  constexpr size_t kMostCategories = 4;
  const auto& stats = results.get<analysis::KernelStats>();
  int64_t all_ns = 0;
  int64_t replayed_ns = 0;
  std::map<std::string, int64_t> by_range;
  std::map<std::string, int64_t> by_category;
  for (const auto& [key, times] : stats.times) {
    const auto& [kernel, range, module] = key;
    all_ns += times.total_ns;
    if (!module.empty() || times.replayed_ns == 0) continue;
    replayed_ns += times.replayed_ns;
    by_range[range] += times.replayed_ns;
    by_category[stats.families.at(kernel).category] += times.replayed_ns;
  }
  const double share = analysis::ratio(replayed_ns, all_ns);
  if (share < kLeastShare) return;
  using Sum = std::pair<std::string, int64_t>;
  std::vector<Sum> categories(by_category.begin(), by_category.end());
  std::ranges::stable_sort(categories, std::greater(), &Sum::second);
  std::vector<std::string> parts;
  for (const auto& [category, ns] : categories) {
    if (parts.size() == kMostCategories) break;
    parts.push_back(category + " " + format_share(analysis::ratio(ns, replayed_ns)));
  }
  const std::string& range =
      std::ranges::max_element(by_range, {}, [](auto& it) { return it.second; })->first;
  const std::string where =
      range.empty() ? "" : (by_range.size() == 1 ? " in " : ", most of all in ") + range;
  found.push_back(
      {"cuda_graphs",
       fmt::format("{} of the GPU's work is replayed from CUDA graphs{}. By category, that is {}.",
                   format_share(share), where, fmt::join(parts, ", ")),
       share, "See the kernels of each category with " + view_options(results.options, "kernels"),
       "kernels", range, false});
}

}  // namespace opscope::findings
