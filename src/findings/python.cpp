// One Python function takes a large part of the time.
#include <fmt/format.h>

#include "findings/sentences.h"
#include "findings/steady_step.h"
#include "model/units.h"

namespace opscope::findings {
namespace {

using analysis::FunctionTime;
using analysis::FunctionType;

constexpr uint64_t kFewestSamples = 5;

/// With their shares of the time.
std::vector<std::pair<double, FunctionTime>> plain_functions(const analysis::Results& results) {
  const auto& steps = results.get<analysis::StepStats>();
  const auto& stats = results.get<analysis::FunctionStats>();
  const analysis::FunctionCauses causes = stats.steady(steps.first_steady_step);
  const double sampled_share = analysis::ratio(1, causes.all.total().ns);
  // The share of the time in no module or phase is known exactly, and the samples only divide it.
  const double other_share =
      stats.has_steps ? steps.share(Activity::kOther) * analysis::ratio(1, causes.other.total().ns)
                      : sampled_share;
  std::vector<std::pair<double, FunctionTime>> found;
  for (const FunctionTime& it : causes.plain_other.largest(!stats.has_steps)) {
    found.emplace_back(static_cast<double>(it.time.ns) * other_share, it);
  }
  for (const FunctionTime& it : causes.plain_in_modules.largest()) {
    found.emplace_back(static_cast<double>(it.time.ns) * sampled_share, it);
  }
  std::ranges::stable_sort(found, std::greater(), [](const auto& it) { return it.first; });
  return found;
}

}  // namespace

std::string describe_functions(const analysis::FunctionTimes& times, size_t most) {
  constexpr double kLeastShare = 0.1;
  const analysis::SampledTime total = times.total();
  std::vector<std::string> parts;
  for (const FunctionTime& it : times.largest()) {
    const double share = analysis::ratio(it.time.ns, total.ns);
    if (parts.size() == most || share < kLeastShare || it.time.samples < kFewestSamples) break;
    parts.push_back(fmt::format("{} in {}", format_share(share), it.describe()));
  }
  if (parts.empty()) return "";
  return fmt::format("{} (of {})", fmt::join(parts, "; "), count_of(total.samples, "sample"));
}

void find_python(const analysis::Results& results, Findings& found) {
  constexpr double kLeastShare = 0.15;
  constexpr size_t kMostFunctions = 2;
  const bool has_steps = results.get<analysis::FunctionStats>().has_steps;
  const bool has_modules = !results.get<analysis::SteadyState>().modules.modules.empty();
  size_t count = 0;
  for (const auto& [share, function] : plain_functions(results)) {
    // Without modules, the largest function is the best answer that there is.
    const bool is_large = share >= kLeastShare || (!has_modules && count == 0);
    if (!is_large || count == kMostFunctions || function.time.samples < kFewestSamples) break;
    const analysis::FunctionName& subject = function.subject();
    const bool is_said = std::ranges::any_of(found, [&, share = share](const Finding& it) {
      return it.function == subject.name && 2 * it.share > share;
    });
    if (is_said || subject.type == FunctionType::kUnknown ||
        (has_modules &&
         (subject.type == FunctionType::kTorch || subject.type == FunctionType::kImport))) {
      continue;
    }
    ++count;
    found.push_back({"python",
                     fmt::format("{} of the {} is Python in {} ({}).", format_share(share),
                                 has_steps ? "steps' time" : "time", function.describe(),
                                 count_of(function.time.samples, "sample")),
                     share,
                     (has_steps ? "Make it cheaper, call it less often, or move it off this "
                                  "thread. See its calls with "
                                : "See its calls and its busiest line with ") +
                         view_options(results.options, "python"),
                     "python", subject.name, has_steps});
    const SteadyStep step(results);
    found.back().remedy = step.remedy(
        {0, share * step.ns}, "all of its sampled time, if it leaves the loop", "", subject.source);
  }
}

}  // namespace opscope::findings
