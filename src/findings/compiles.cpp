// Compiling takes a large part of the time.
#include <fmt/format.h>

#include "findings/sentences.h"
#include "findings/steady_step.h"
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
  bool varies = false;
  const std::string options = view_options(results.options, "compiles");
  std::string advice =
      "It is paid once: keep the compiler's cache between runs. See the phases with " + options;
  for (const analysis::CompileRun& run : runs) {
    ns += run.whole.total_ns;
    if (!run.reason.empty() && ++repeats == 1) advice = "See the reasons with " + options;
    if (const std::string marks = mark_dynamic_advice(run); !marks.empty()) {
      advice = marks;
      varies = true;
    }
  }
  int64_t compiling_ns = 0;  // The time of the processes that compile.
  for (const analysis::ProcessSummary& it : results.overview().processes) {
    if (std::ranges::count(runs, it.process.pid, &analysis::CompileRun::pid) != 0)
      compiling_ns += it.process.wall_ns;
  }
  const double share = std::min(1.0, analysis::ratio(ns, compiling_ns));
  if (share < kLeastShare) return;
  found.push_back(
      {"compile",
       fmt::format("{} took {}, {} of the whole run{}.", count_of(runs.size(), "compilation"),
                   format_ns(ns), format_share(share),
                   repeats == 0 ? "" : ", with " + count_of(repeats, "recompile")),
       share, advice, "compiles"});
  if (repeats == 0) return;
  const int64_t steady_ns = results.get<analysis::StepStats>().steady[Activity::kCompile];
  const SteadyStep step(results);
  if (steady_ns != 0) {
    found.back().remedy = step.remedy({0, step.mean_ns(steady_ns)},
                                      "the compilations after the warm-up, spread over the steps");
  }
  if (varies) found.back().remedy.fix = "torch.compile(model, dynamic=True)";
}

}  // namespace opscope::findings
