// Which processes were recorded, and how did each end?
#include "views/views.h"

namespace opscope::views {

void show_processes(const Results& results, Report& report) {
  const bool has_windows =
      std::ranges::any_of(results.overview().processes, [](auto& it) { return it.windows > 1; });
  report.table.columns = {{"role", "Role"},
                          {"pid", "Pid"},
                          {"rank", "Rank", Unit::kCount},
                          {"state", "State"},
                          {"steps", "Steps", Unit::kCount},
                          {"operators", "Operators", Unit::kCount},
                          {"wall_ns", "Recorded", Unit::kNs},
                          {"file"},
                          {"windows", has_windows ? "Windows" : "", Unit::kCount}};
  for (const analysis::ProcessSummary& summary : results.overview().processes) {
    const Process& process = summary.process;
    report.table.rows.push_back(
        {{process.role, uint64_t{process.pid}, process.rank,
          std::string(kProcessStateNames.at(static_cast<size_t>(process.state))),
          known_if(process.step_source != StepSource::kParent, summary.steps), summary.calls,
          process.wall_ns, process.file, summary.windows}});
  }
}

}  // namespace opscope::views
