// The part of the Attributor that gives the recorder's cost to steps and waits.
#include "attribution/attributor.h"
#include "model/collectives.h"

namespace opscope::attribution {

void Attributor::add_cost(Thread& thread, int64_t ns) {
  thread.recorder.unplaced_ns += ns;
  hidden_.add(ns);
  if (!thread.calls.empty()) thread.calls.back().span.recorder.self_ns += ns;
}

void Attributor::add_paging(Thread& thread, const Event& event) {
  const int64_t ns = event.self_ns;
  thread.recorder.page_faults += event.paging.page_faults;
  thread.recorder.regained_pages += event.paging.regained_pages;
  thread.recorder.unplaced_paging_ns += ns;
  thread.recorder.paging_ns += ns;
  if (!thread.calls.empty()) thread.calls.back().span.recorder.paging_ns += ns;
}

// The thread that issued it has waited for it if it has been silent, and in no operator of its own.
void Attributor::end_asynchronous(const Event& scope) {
  const auto found = threads_.find(scope.thread);
  if (found == threads_.end() || !is_cpu_collective(names_[scope.id])) return;
  Thread& thread = found->second;
  if (!thread.calls.empty()) {
    const Event& call = thread.calls.back().span;
    if (call.kind != EventKind::kScope && names_[call.id].find("c10d") == std::string::npos) return;
  }
  thread.recorder.unplaced_ns -= hidden_.hide_behind_process(
      scope.end_ns - std::max(thread.owner_since_ns, thread.call_since_ns));
}

// Autograd's thread runs a GPU's backward pass while the loop's thread waits for it.
void Attributor::add_recorder_time(Event& step) {
  hidden_.end_step();
  first_calls_.end_step(step.start_ns, step.end_ns);
  ThreadRecorderTime own;
  ThreadRecorderTime busiest = std::exchange(of_ended_threads_, {});
  int64_t elsewhere_ns = step.step_info.is_request ? 0 : busiest.in_passes_ns;
  for (auto& [index, thread] : threads_) {
    if (index == step.thread) {
      own = thread.recorder;
    } else if (step.step_info.is_request) {
      continue;
    } else {
      elsewhere_ns = std::max(elsewhere_ns, thread.recorder.in_passes_ns);
      if (thread.recorder.step_ns > busiest.step_ns) busiest = thread.recorder;
    }
    thread.recorder.end_step();
  }
  // No thread ends what follows the last step, and a worker's steps are its parent's.
  if (!step.step_info.complete || !process_.takes_steps()) {
    if (busiest.step_ns > own.step_ns) own = busiest;
    elsewhere_ns = 0;
  }
  step.step_info.recorder_ns = std::min(own.step_ns + elsewhere_ns, step.duration_ns());
  step.step_info.unsliced_recorder_ns = own.unsliced_ns;
  step.step_info.paging_us = static_cast<uint32_t>(own.paging_ns / 1000);
  step.step_info.page_faults = own.page_faults;
  step.step_info.regained_pages = own.regained_pages;
}

}  // namespace opscope::attribution
