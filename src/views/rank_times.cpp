#include "views/rank_times.h"

#include "model/module_tree.h"
#include "views/statistics.h"

namespace opscope::views {

void RankCollector::OwnTimes::take(OwnTimes& other) {
  for (const auto& [key, ns] : other.slices) slices[key] += ns;
  for (const auto& [name, ns] : other.calls) calls[name] += ns;
  other = OwnTimes();  // Cleared, it would keep its buckets, and every step would walk them.
}

// NCCL's ranges on the CPU only enqueue; its kernels stand for them. Sends and receives are no
// meeting of all ranks.
bool RankCollector::is_collective(NameIndex name) {
  std::optional<bool>& known = grown_to(is_collective_, name);
  if (!known) {
    const std::string& text = process_.names[name];
    known = (text.starts_with("gloo:") || text.starts_with("mpi:") || text.starts_with("ucc:")) &&
            text.find(":send") == text.npos && text.find(":recv") == text.npos;
  }
  return known.value_or(false);
}

void RankCollector::add_span(const Event& span) {
  if (!span.is_call()) return;
  if (is_collective(span.id)) {
    collectives_.push_back({span.start_ns, span.start_ns, span.duration_ns(), span.id});
  } else {
    current_.calls[span.id] += span.self_ns;
  }
}

void RankCollector::add_slice(const Event& slice) {
  const auto activity = static_cast<size_t>(slice.activity);
  by_thread_[slice.thread].at(activity) += slice.duration_ns();
  if (slice.context == kOutside) return;
  current_.slices[uint64_t{slice.context} << 8U | activity] += slice.duration_ns();
}

void RankCollector::add_step(const Event& step) {
  ActivityTimes activities = by_thread_[step.thread];
  by_thread_.clear();
  activities.back() = step.end_ns - step.start_ns;
  for (size_t i = 0; i + 1 < activities.size(); ++i) activities.back() -= activities.at(i);
  const bool is_first = step.step == 0 && !process_.is_imported;
  Steps& steps = !step.step_info.complete ? partial_ : (is_first ? first_ : complete_);
  steps.list.emplace_back(step, activities);
  steps.own.take(current_);
}

void RankCollector::add_work(const Event& work) {
  if (communication_.contains(work)) {
    collectives_.push_back({work.has_launch ? work.work.launch_start_ns : work.start_ns,
                            work.start_ns, work.duration_ns(), work.id});
  } else if (work.has_launch) {
    device_ns_[work.step] += work.duration_ns();
  }
}

RankTimes RankCollector::finish() {
  RankTimes times;
  times.rank = process_.rank;
  times.pid = process_.pid;
  times.file = process_.file;
  times.skips_first = !first_.list.empty() && !complete_.list.empty();
  Steps& judged = !complete_.list.empty() ? complete_ : (first_.list.empty() ? partial_ : first_);
  auto& steps = judged.list;
  if (times.skips_first) steps.insert(steps.begin(), first_.list.front());
  for (const auto& [step, activities] : steps) {
    times.steps[step.step] = {step.end_ns - step.start_ns, device_ns_[step.step], activities, {}};
  }

  std::stable_sort(
      collectives_.begin(), collectives_.end(),
      [](const Collective& a, const Collective& b) { return a.asked_ns < b.asked_ns; });
  std::map<NameIndex, std::string> names;
  auto step = steps.begin();
  for (const Collective& collective : collectives_) {
    while (step != steps.end() && step->first.end_ns <= collective.asked_ns) ++step;
    if (step == steps.end() || collective.asked_ns < step->first.start_ns) continue;
    const auto [name, is_new] = names.try_emplace(collective.name);
    if (is_new) name->second = short_kernel_name(process_.names[collective.name]);
    times.steps[step->first.step].collectives[name->second].emplace_back(collective.start_ns,
                                                                         collective.duration_ns);
  }

  const ModuleTree tree(process_);
  for (const auto& [key, ns] : judged.own.slices) {
    const size_t node = tree.node_of(static_cast<ContextIndex>(key >> 8U));
    times.module_ns[{tree.label(node), static_cast<Activity>(key & 0xffU)}] += ns;
  }
  for (const auto& [name, ns] : judged.own.calls) times.call_ns[process_.names[name]] += ns;
  return times;
}

}  // namespace opscope::views
