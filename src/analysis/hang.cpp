#include "analysis/hang.h"

#include "model/collectives.h"
#include "model/python_stacks.h"

namespace opscope::analysis {
namespace {

// Ranks do not run further ahead of each other than this.
constexpr size_t kCollectivesKept = 32;

class HangAnalysis : public AnalysisOf<HangAnalysis, HangStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_collective(const Event& event) {
    const CollectiveType& type = *event.signature->collective;
    const Event::Collective& own = event.collective;
    if (own.sequence == 0) return;
    const std::string kind = is_point_to_point(type.kind) ? type.kind : "";
    auto& latest = series_[{kind, type.group, type.ranks, {}, {}, type.peer}];
    latest[own.sequence] = {{own.sequence,
                             type.kind,
                             type.dtype,
                             type.bytes.value_or(0),
                             own.state,
                             own.is_awaited,
                             event.step,
                             own.issued_ns,
                             event.duration_ns(),
                             {}},
                            event.context};
    if (latest.size() > kCollectivesKept) latest.erase(latest.begin());
    issuing_thread_ = event.thread;
    if (own.state == CollectiveState::kFinished) failed_ns_ = INT64_MAX;
    if (own.state == CollectiveState::kFailed || own.state == CollectiveState::kTimedOut) {
      failed_ns_ = std::min(failed_ns_, event.end_ns);
    }
  }

  // After a failure a rank unwinds, and its stack says no more.
  void on_sample(const Event& sample) {
    if (!process().rank || sample.start_ns >= failed_ns_) return;
    stacks_[sample.thread] = sample.id;
    if (sample.sample.is_main_thread) main_thread_ = sample.thread;
  }

  void on_step(const Event& step) {
    end_ns_ = std::max(end_ns_, step.end_ns);
    last_step_ = step.step;
    if (!step.step_info.complete || step.step == 0) return;
    steps_ns_ += step.duration_ns();
    ++steps_;
  }

  void finish(const ModuleTree& tree) override {
    if (!process().rank || !process().has_groups() || process().role == kDataWorkerRole) return;
    RankEnding& rank = result_.ranks.emplace_back();
    rank.rank = *process().rank;
    rank.pid = process().pid;
    rank.state = process().state;
    rank.step = process().last_step;
    rank.mean_step_ns = steps_ns_ / std::max<int64_t>(1, steps_);
    rank.end_unix_ns = end_ns_ + process().unix_offset_ns;
    rank.is_sampled = process().python_rate != 0;
    rank.is_recording =
        last_step_ == process().last_step && process().state != ProcessState::kWriteError;
    if (const StackIndex stack =
            stacks_[stacks_.contains(issuing_thread_) ? issuing_thread_ : main_thread_]) {
      rank.stack = frame_labels(process(), stack);
    }
    for (auto& [type, latest] : series_) {
      for (auto& [sequence, call] : latest) {
        call.first.module = tree.label(tree.node_of(call.second));
        call.first.issued_ns += process().unix_offset_ns;
        rank.series[type].push_back(std::move(call.first));
      }
    }
  }

 private:
  std::map<CollectiveType, std::map<uint64_t, std::pair<LastCollective, ContextIndex>>> series_;
  std::map<uint32_t, StackIndex> stacks_;  // By thread.
  uint32_t issuing_thread_ = 0;
  uint32_t main_thread_ = 0;
  int64_t failed_ns_ = INT64_MAX;
  int64_t end_ns_ = 0;
  uint64_t last_step_ = UINT64_MAX;
  int64_t steps_ns_ = 0;
  int64_t steps_ = 0;
};

}  // namespace

std::unique_ptr<Analysis> make_analysis(HangStats& result, const ReportOptions& options) {
  return std::make_unique<HangAnalysis>(result, options);
}

}  // namespace opscope::analysis
