#include "attribution/allocation_tracker.h"

#include <algorithm>

namespace opscope::attribution {
namespace {

// More than any machine has. Keeps the sums of a damaged file in range.
constexpr int64_t kLargestBlockBytes = int64_t{1} << 44U;

int64_t plausible(int64_t bytes) { return std::clamp<int64_t>(bytes, 0, kLargestBlockBytes); }

}  // namespace

Event AllocationTracker::change(const Event& cause, bool reported, const Block& block,
                                int64_t bytes) {
  const int32_t device = cause.memory.device;
  return {
      .kind = EventKind::kMemory,
      .activity = block.activity,
      .context = block.context,
      .start_ns = cause.start_ns,
      .end_ns = cause.start_ns,
      .step = cause.step,
      .memory = {bytes, devices_[device].live_bytes += bytes, device, block.predates, reported}};
}

void AllocationTracker::allocate(const Event& event, bool reported, std::vector<Event>& out) {
  Device& device = devices_[event.memory.device];
  const int64_t bytes = plausible(event.memory.bytes);
  const Block block = event.memory.predates ? Block{.bytes = bytes, .predates = true}
                                            : Block{bytes, event.context, event.activity};
  if (block.predates && event.correlation == 0) {
    device.unaddressed_bytes += bytes;
  } else if (const auto [found, is_new] = device.blocks.try_emplace(event.correlation, block);
             !is_new) {
    if (block.predates) return;
    ++lost_[Loss::kMissedFrees];
    out.push_back(change(event, reported, found->second, -found->second.bytes));
    found->second = block;
  }
  out.push_back(change(event, reported, block, bytes));
}

void AllocationTracker::release(const Event& event, bool reported, std::vector<Event>& out) {
  Device& device = devices_[event.memory.device];
  if (const auto found = device.blocks.extract(event.correlation)) {
    out.push_back(change(event, reported, found.mapped(), -found.mapped().bytes));
  } else if (const int64_t taken =
                 std::min(plausible(event.memory.bytes), device.unaddressed_bytes)) {
    device.unaddressed_bytes -= taken;
    out.push_back(change(event, reported, {.predates = true}, -taken));
  }
}

}  // namespace opscope::attribution
