#include "views/processes.h"

#include <array>
#include <utility>

#include "views/parts.h"

namespace opscope::views {
namespace {

struct ProcessLine {
  std::string role;
  uint64_t pid = 0;
  std::optional<uint64_t> rank;
  ProcessState state = ProcessState::kStopped;
  bool follows = false;
  uint64_t steps = 0;
  uint64_t calls = 0;
  int64_t wall_ns = 0;
  std::string file;

  void serialize(auto& archive) {
    archive(role, pid, rank, state, follows, steps, calls, wall_ns, file);
  }
};

class ProcessesView : public ViewOfParts<ProcessLine> {
 public:
  void on_span(const Event& span) override { calls_ += span.is_call() ? 1 : 0; }
  void on_step(const Event& step) override { steps_ += step.step_info.complete ? 1 : 0; }

  void end_process(const Process& process) override {
    parts_.push_back({process.role, process.pid, process.rank, process.state,
                      process.step_source == StepSource::kParent, std::exchange(steps_, 0),
                      std::exchange(calls_, 0), process.wall_ns, process.file});
  }

  void finish(const Totals& /*totals*/, Report& report) override {
    constexpr std::array kStates = {"stopped", "running", "abrupt", "write error"};
    report.table.columns = {{"role", "Role"},
                            {"pid", "Pid", Unit::kText},
                            {"rank", "Rank", Unit::kCount},
                            {"state", "State"},
                            {"steps", "Steps", Unit::kCount},
                            {"operators", "Operators", Unit::kCount},
                            {"wall_ns", "Recorded", Unit::kNs},
                            {"file"}};
    for (const ProcessLine& line : parts_) {
      report.table.rows.push_back(
          {{line.role, line.pid, cell_of(line.rank),
            std::string(kStates.at(static_cast<size_t>(line.state))),
            known_if(!line.follows, line.steps), line.calls, line.wall_ns, line.file}});
    }
  }

 private:
  uint64_t calls_ = 0;
  uint64_t steps_ = 0;
};

}  // namespace

std::unique_ptr<MergingView> make_processes_view(const Query& /*query*/) {
  return std::make_unique<ProcessesView>();
}

}  // namespace opscope::views
