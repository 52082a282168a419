#include "attribution/heap.h"

#include <algorithm>

namespace opscope::attribution {
namespace {

// More than any machine has. Keeps the sums of a damaged file in range.
constexpr int64_t kLargestBlockBytes = int64_t{1} << 44U;

int64_t plausible(int64_t bytes) { return std::clamp<int64_t>(bytes, 0, kLargestBlockBytes); }

}  // namespace

void Heap::send(int64_t now_ns, int32_t device, const Block& block, int64_t bytes) {
  const int64_t live_bytes = devices_[device].live_bytes += bytes;
  observer_.on_memory({now_ns, device, bytes, live_bytes, block.context, block.activity,
                       block.predates, attributor_.is_reporting()});
}

void Heap::add(int64_t now_ns, int32_t device, uint64_t address, const Block& block) {
  const auto [found, is_new] = devices_[device].blocks.try_emplace(address, block);
  if (!is_new) {
    ++process_.lost["missed_frees"];
    send(now_ns, device, found->second, -found->second.bytes);
    found->second = block;
  }
  send(now_ns, device, block, block.bytes);
}

void Heap::allocate(const Attributor::Thread& thread, int64_t now_ns, int32_t device,
                    uint64_t address, int64_t bytes) {
  const Whereabouts place = Attributor::whereabouts(thread);
  add(now_ns, device, address, {plausible(bytes), place.context, place.activity});
}

void Heap::adopt(int64_t now_ns, int32_t device, uint64_t address, int64_t bytes) {
  const Block block{.bytes = plausible(bytes), .predates = true};
  if (address == 0) {
    devices_[device].unaddressed_bytes += block.bytes;
    send(now_ns, device, block, block.bytes);
  } else if (!devices_[device].blocks.contains(address)) {
    add(now_ns, device, address, block);
  }
}

void Heap::release(int64_t now_ns, int32_t device, uint64_t address, int64_t bytes) {
  Device& state = devices_[device];
  if (const auto found = state.blocks.extract(address)) {
    send(now_ns, device, found.mapped(), -found.mapped().bytes);
  } else if (const int64_t taken = std::min(plausible(bytes), state.unaddressed_bytes)) {
    state.unaddressed_bytes -= taken;
    send(now_ns, device, {.predates = true}, -taken);
  }
}

}  // namespace opscope::attribution
