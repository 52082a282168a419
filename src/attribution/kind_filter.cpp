#include "attribution/kind_filter.h"

#include <algorithm>
#include <tuple>

namespace opscope::attribution {

void KindFilter::Intervals::add(int64_t start_ns, int64_t end_ns) {
  if (empty() || start_ns > back().second) emplace_back(start_ns, end_ns);
  back().second = std::max(back().second, end_ns);
}

bool KindFilter::Intervals::contains(int64_t ns) const {
  const auto after = std::upper_bound(begin(), end(), std::pair(ns, INT64_MAX));
  return after != begin() && ns < std::prev(after)->second;
}

bool KindFilter::admits(uint32_t thread, int64_t ns) const {
  const auto is_in = [=](const std::map<uint32_t, Intervals>& by_thread) {
    const auto own = by_thread.find(thread);
    return own != by_thread.end() && own->second.contains(ns);
  };
  return (steps_.contains(ns) || is_in(requests_)) != is_in(exceptions_);
}

bool KindFilter::keep(Event& event) {
  switch (event.kind) {
    case EventKind::kStep: {
      if (next_step_ == step_parts_.size()) return false;  // The run has gone on since the survey.
      const auto whole_ns = static_cast<double>(event.duration_ns());
      std::tie(event.start_ns, event.end_ns) = step_parts_[next_step_++];
      event.id = kind_;
      if (event.duration_ns() == 0) return false;
      const double part = static_cast<double>(event.duration_ns()) / std::max(1.0, whole_ns);
      for (int64_t* ns : {&event.step_info.recorder_ns, &event.step_info.unsliced_recorder_ns}) {
        *ns = static_cast<int64_t>(static_cast<double>(*ns) * part);
      }
      wall_.add(event);
      return true;
    }
    case EventKind::kCpuUsage:
      return steps_.contains(event.end_ns);
    case EventKind::kMemory:
      event.memory.reported &= admits(event.thread, event.start_ns);
      return true;
    case EventKind::kCompile:
      if (event.compile.depth == 0) keeps_compilation_ = admits(event.thread, event.start_ns);
      [[fallthrough]];
    case EventKind::kGraphBreak:
      return keeps_compilation_;
    default:
      return admits(event.thread, event.has_launch ? event.work.launch_start_ns : event.start_ns);
  }
}

void KindFilter::apply(std::vector<Event>& events) {
  auto kept = events.begin();
  for (Event& event : events) {
    if (keep(event)) *kept++ = event;
  }
  events.erase(kept, events.end());
}

void KindFilter::finish(Process& process) const {
  process.wall_ns = wall_.total_ns(process);
  process.kinds_that_ran = kinds_that_ran_;
}

void KindSurvey::begin_process(const Process& process) {
  process_ = &process;
  calls_ = {};
  filters.emplace_back();
}

bool KindSurvey::is_wanted(KindIndex kind) {
  if (kind == kNoKind) return false;
  filters.back().kinds_that_ran_.insert(process_->kinds[kind]);
  if (process_->kinds[kind] == kind_) filters.back().kind_ = kind;
  return filters.back().kind_ == kind;
}

void KindSurvey::on_root_call(const Event& call) {
  std::vector<CallRun>& runs = calls_.of(*process_, call.step);
  if (call.root_call.lead_ns != 0 && !runs.empty() && runs.back().thread == call.thread) {
    runs.back().end_ns = call.end_ns;
  } else {
    runs.push_back({call.start_ns - call.root_call.lead_ns, call.end_ns, call.thread, call.id});
  }
}

void KindSurvey::on_step(const Event& step) {
  KindFilter& filter = filters.back();
  std::vector<CallRun> runs = calls_.take(*process_, step);
  if (step.step_info.has_named_kind) runs.clear();
  const bool is_of_kind = is_wanted(step.id);
  int64_t excepted_ns = 0;
  int64_t last_end_ns = step.end_ns;
  for (const CallRun& run : runs) {
    if (is_wanted(run.kind) == is_of_kind) continue;
    filter.exceptions_[run.thread].add(run.start_ns, run.end_ns);
    if (is_of_kind && run.thread != step.thread) continue;
    excepted_ns = std::min(step.duration_ns(), excepted_ns + run.end_ns - run.start_ns);
    last_end_ns = run.end_ns;
  }
  if (!is_of_kind) {
    filter.step_parts_.emplace_back(last_end_ns - excepted_ns, last_end_ns);
    return;
  }
  (step.step_info.is_request ? filter.requests_[step.thread] : filter.steps_)
      .add(step.start_ns, step.end_ns);
  filter.step_parts_.emplace_back(step.start_ns + excepted_ns, step.end_ns);
}

}  // namespace opscope::attribution
