// Compiling takes a large part of the time.
#include <fmt/format.h>

#include "findings/finding.h"
#include "findings/sentences.h"
#include "model/units.h"

namespace opscope::findings {

std::string mark_dynamic_advice(const analysis::CompileRun& run) {
  std::vector<std::string> marks;
  for (const auto& [input, dimension] : run.varying_dimensions()) {
    marks.push_back(fmt::format(
        "dimension {1} of {0} dynamic: torch._dynamo.mark_dynamic({0}, {1})", input, dimension));
  }
  return marks.empty() ? "" : fmt::format("Mark {}.", fmt::join(marks, ", and "));
}

void find_compiles(const analysis::Results& results, Findings& found) {
  constexpr double kLeastShare = 0.05;
  const std::vector<analysis::CompileRun>& runs = results.get<analysis::CompileStats>().runs;
  int64_t ns = 0;
  size_t repeats = 0;
  std::string advice =
      "It is paid once: keep the compiler's cache between runs, and see the phases in --view "
      "compiles.";
  for (const analysis::CompileRun& run : runs) {
    ns += run.whole.total_ns;
    if (!run.reason.empty() && ++repeats == 1) advice = "See the reasons in --view compiles.";
    if (const std::string marks = mark_dynamic_advice(run); !marks.empty()) advice = marks;
  }
  const double share = std::min(1.0, share_of_total(results, ns));
  if (share < kLeastShare) return;
  found.push_back(
      {"compile",
       fmt::format("{} took {}, {} of the time{}.", count_of(runs.size(), "compilation"),
                   format_ns(ns), format_share(share),
                   repeats == 0 ? "" : ", with " + count_of(repeats, "recompile")),
       share, advice, "compiles"});
}

}  // namespace opscope::findings
