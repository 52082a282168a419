// Live memory grows from step to step.
#include <fmt/format.h>

#include "findings/finding.h"
#include "findings/sentences.h"
#include "model/units.h"

namespace opscope::findings {

std::string torch_device_name(int32_t device) {
  return device == kCpu ? "cpu" : fmt::format("cuda:{}", device);
}

std::string describe_device(const analysis::MemoryStats& all,
                            const analysis::DeviceMemory& memory) {
  return torch_device_name(memory.device) +
         (all.has_several_processes() ? " of " + memory.process : "");
}

std::string leak_allocator(const analysis::MemoryLeak& leak) {
  return leak.allocator ? region_name(*leak.allocator) : "";
}

std::string describe_leak(const std::string& device, const analysis::MemoryLeak& leak) {
  return fmt::format(
      "Memory on {} grows by {} a step, which looks like a leak. Most of it was allocated by {}.",
      device, format_bytes(leak.bytes_per_step), leak_allocator(leak));
}

void find_leak(const analysis::Results& results, Findings& found) {
  constexpr double kLeastShareOfPeak = 0.01;
  const auto& all = results.get<analysis::MemoryStats>();
  for (const analysis::DeviceMemory& memory : all.devices) {
    if (!memory.leak) continue;
    const double share = analysis::ratio(memory.leak->bytes, memory.peak_bytes);
    if (share < kLeastShareOfPeak) continue;
    found.push_back({"leak", describe_leak(describe_device(all, memory), *memory.leak), share,
                     "Look for tensors kept from step to step, such as losses stored without "
                     ".item() or .detach().",
                     "memory", leak_allocator(*memory.leak)});
    found.back().remedy.fix = "kept.append(loss.item())  # Or loss.detach()";
    return;
  }
}

}  // namespace opscope::findings
