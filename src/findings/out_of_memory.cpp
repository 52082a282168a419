// An allocation has failed, or the kernel has killed a process for lack of memory.
#include <fmt/format.h>

#include <charconv>

#include "findings/finding.h"
#include "model/units.h"

namespace opscope::findings {
namespace {

/// From "you tried to allocate 4096 bytes." or "Tried to allocate 2.00 GiB."
std::string requested_size(std::string_view message) {
  constexpr std::string_view kWords = "ried to allocate ";
  const size_t at = message.find(kWords);
  if (at == message.npos) return {};
  message.remove_prefix(at + kWords.size());
  double number = 0;
  const std::string_view unit(std::from_chars(message.begin(), message.end(), number).ptr,
                              message.end());
  return unit.starts_with(" bytes") ? format_bytes(number)
                                    : fmt::format("{:.2f}{}", number, unit.substr(0, 4));
}

/// Memory goes by when it was allocated. Parameters are made outside any pass.
std::string describe_holders(const analysis::AllocationFailure& it) {
  const analysis::ActivityTimes& live = it.live_bytes;
  if (live.total_ns() == 0) return "";
  const auto size = [](int64_t bytes) { return format_bytes(static_cast<double>(bytes)); };
  const int64_t parameters = std::min(it.parameter_bytes, live[Activity::kOther]);
  const int64_t rest = live.total_ns() - parameters - live[Activity::kBackward] -
                       live[Activity::kOptimizer] - live[Activity::kForward];
  return fmt::format(
      " Tensors held {}: parameters {}, gradients {}, optimizer state {}, activations {}, other "
      "{}.{}",
      size(live.total_ns()), size(parameters), size(live[Activity::kBackward]),
      size(live[Activity::kOptimizer]), size(live[Activity::kForward]), size(rest),
      it.holder.empty() ? ""
                        : fmt::format(" Module {} had allocated the most, {}.", it.holder,
                                      size(it.holder_bytes)));
}

std::string describe_place(const analysis::AllocationFailure& it) {
  return fmt::format(
      "in step {} of {}{}{}", it.step, it.process,
      it.activity == Activity::kOther ? "" : fmt::format(", in {}", activity_word(it.activity)),
      it.module.empty() ? "" : " of module " + it.module);
}

std::string describe_kill(const analysis::AllocationFailure& it) {
  const auto bytes = static_cast<double>(it.last_allocation_bytes);
  return fmt::format(
      "The kernel killed a process for lack of memory. The first recording to break off did so "
      "{}{}{}.{}",
      describe_place(it), it.call.empty() ? "" : ", inside " + it.call,
      bytes == 0 ? "" : ", after a request for " + format_bytes(bytes), describe_holders(it));
}

std::string describe_failure(const analysis::AllocationFailure& it, size_t others) {
  const std::string request = requested_size(it.message);
  return fmt::format("Memory ran out {}{}.{}{}{}", describe_place(it),
                     request.empty() ? "" : ", at a request for " + request, describe_holders(it),
                     it.went_on ? " The process went on." : "",
                     others != 0 ? " So it did in " + count_of(others, "other process") + "." : "");
}

}  // namespace

void find_out_of_memory(const analysis::Results& results, Findings& found) {
  const auto& failures = results.get<analysis::OutOfMemoryStats>().failures;
  if (failures.empty()) return;
  // A launcher ends the other ranks once one has died.
  const analysis::AllocationFailure& it = *std::ranges::min_element(failures, {}, [](auto& one) {
    return std::tuple(one.went_on, one.was_idle_worker, one.killed_unix_ns, one.step);
  });
  const auto failed =
      std::ranges::count_if(failures, [](auto& one) { return !one.killed_unix_ns; });
  found.push_back({"out_of_memory",
                   it.killed_unix_ns ? describe_kill(it) : describe_failure(it, failed - 1), 0,
                   results.overview().has_memory
                       ? "See who held the memory with " + view_options(results.options, "memory")
                       : "Record with --memory to see who holds it.",
                   "memory", it.module, !it.went_on});
}

}  // namespace opscope::findings
