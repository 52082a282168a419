#include "views/processes.h"

#include <array>

namespace opscope::views {

void ProcessesView::begin_process(const events::Process& /*process*/) { calls_ = steps_ = 0; }

void ProcessesView::on_span(const events::Span& span) { calls_ += span.is_call() ? 1 : 0; }

void ProcessesView::on_step(const events::Step& step) { steps_ += step.complete ? 1 : 0; }

void ProcessesView::end_process(const events::Process& process) {
  constexpr std::array kStates = {"stopped", "running", "abrupt", "write error"};
  const bool follows = process.step_source == events::StepSource::kParent;
  rows_.push_back(
      {{process.role, uint64_t{process.pid}, process.rank ? Value(*process.rank) : Value(),
        std::string(kStates.at(static_cast<size_t>(process.state))),
        follows ? Value() : Value(steps_), calls_, process.wall_ns, process.file}});
}

void ProcessesView::finish(const Totals& /*totals*/, Report& report) {
  report.table.columns = {{"role", "Role"},
                          {"pid", "Pid", Unit::kText},
                          {"rank", "Rank", Unit::kCount},
                          {"state", "State"},
                          {"steps", "Steps", Unit::kCount},
                          {"operators", "Operators", Unit::kCount},
                          {"wall_ns", "Recorded", Unit::kNs},
                          {"file"}};
  report.table.rows = std::move(rows_);
}

}  // namespace opscope::views
