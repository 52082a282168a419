// The thread that runs the loop waits for the GIL, which another thread holds.
#include <fmt/format.h>

#include "findings/steady_step.h"
#include "model/units.h"

namespace opscope::findings {

void find_gil(const analysis::Results& results, Findings& found) {
  constexpr double kLeastShare = 0.1;
  constexpr uint64_t kFewestWaits = 5;
  const auto& stats = results.get<analysis::FunctionStats>();
  const auto& steps = results.get<analysis::StepStats>();
  const analysis::FunctionCauses causes = stats.steady(steps.first_steady_step);
  const double share = analysis::ratio(causes.gil_wait.ns, causes.all.total().ns);
  if (share < kLeastShare || causes.gil_wait.samples < kFewestWaits) return;
  std::string text = fmt::format("The {} waited for the GIL {} of the time ({}).",
                                 steps.has_requests ? "threads that serve requests"
                                 : stats.has_steps  ? "loop's thread"
                                                    : "main thread",
                                 format_share(share), count_of(causes.gil_wait.samples, "sample"));
  analysis::FunctionTimes held;
  for (const auto& entry : causes.gil_holders) held += entry.second;
  std::string subject;
  std::string source;
  if (!held.chains.empty()) {
    const analysis::FunctionTime holder = held.largest().front();
    std::map<std::string, int64_t> threads_ns;
    for (const auto& [thread, times] : causes.gil_holders) {
      for (const auto& [chain, time] : times.chains) {
        if (std::ranges::mismatch(holder.chain, chain).in1 == holder.chain.end())
          threads_ns[thread] += time.ns;
      }
    }
    const std::string& thread =
        std::ranges::max_element(threads_ns, {}, [](auto& it) { return it.second; })->first;
    subject = holder.subject().name;
    source = holder.subject().source;
    text +=
        fmt::format(" For {} of that, the thread {}{} held it, in {}.",
                    format_share(analysis::ratio(holder.time.ns, causes.gil_wait.ns)), thread,
                    threads_ns.size() > 1 ? " and " + count_of(threads_ns.size() - 1, "other") : "",
                    holder.describe());
  }
  found.push_back({"gil", text, share,
                   "Move that work to another process, or to a library that releases the GIL. See "
                   "every thread with " +
                       view_options(results.options, "python"),
                   "python", subject});
  const SteadyStep step(results);
  found.back().remedy =
      step.remedy({0, share * step.ns}, "the sampled wait for the GIL",
                  "concurrent.futures.ProcessPoolExecutor().submit(work)", source);
}

}  // namespace opscope::findings
