#include "query/event_counts.h"

#include <deque>

#include "attribution/attributor.h"
#include "import/native/costs.h"
#include "import/native/event_reader.h"

namespace opscope::query {
namespace {

int64_t recorder_ns(Process& process, const std::deque<Batch>& batches,
                    const native::TimedCosts& costs_ns, uint64_t first_step) {
  process.costs = native::event_costs(costs_ns, process);
  attribution::Attributor attributor(process, {first_step});
  Batch attributed;
  int64_t ns = 0;
  for (const Batch& decoded : batches) {
    attributor.attribute(decoded, attributed);
    for (const Event& event : attributed.events) {
      if (event.kind == EventKind::kStep) ns += event.step_info.recorder_ns;
    }
  }
  return ns;
}

}  // namespace

// A count is how much more is taken out when its kind costs more. So it follows every rule by which
// the attributor tells kinds apart. The costs are too small for any to be cut short.
std::vector<double> count_events(const std::filesystem::path& file, uint64_t first_step) {
  constexpr uint64_t kLeastNs = 2;  // Zero would stand for a kind that was not timed.
  constexpr uint64_t kMoreNs = 16;
  native::Recording recording(file);
  Process& process = recording.process;
  process.call_factors.clear();
  native::EventReader reader(recording, 0);
  std::deque<Batch> batches;
  while (reader.read(batches.emplace_back())) {
  }
  native::TimedCosts costs_ns;
  costs_ns.fill(kLeastNs);
  const int64_t least_ns = recorder_ns(process, batches, costs_ns, first_step);
  std::vector<double> counts;
  for (uint64_t& ns : costs_ns) {
    ns += kMoreNs;
    const int64_t more_ns = recorder_ns(process, batches, costs_ns, first_step) - least_ns;
    counts.push_back(static_cast<double>(more_ns) / kMoreNs);
    ns = kLeastNs;
  }
  return counts;
}

}  // namespace opscope::query
