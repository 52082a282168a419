// Pairs a process's frees with its allocations, and keeps each device's live total.
#pragma once

#include <map>
#include <unordered_map>

#include "attribution/attributor.h"
#include "model/model.h"

namespace opscope::attribution {

class Heap {
 public:
  Heap(Process& process, const Attributor& attributor, Observer& observer)
      : process_(process), attributor_(attributor), observer_(observer) {}

  void allocate(const Attributor::Thread& thread, int64_t now_ns, int32_t device, uint64_t address,
                int64_t bytes);
  /// A block that is older than the records. Address zero stands for many whose addresses are not
  /// known.
  void adopt(int64_t now_ns, int32_t device, uint64_t address, int64_t bytes);
  /// If the block is not known, `bytes` come off those adopted without an address.
  void release(int64_t now_ns, int32_t device, uint64_t address, int64_t bytes);

 private:
  struct Block {
    int64_t bytes = 0;
    ContextIndex context = kOutside;
    Activity activity = Activity::kOther;
    bool predates = false;
  };

  struct Device {
    int64_t live_bytes = 0;
    int64_t unaddressed_bytes = 0;
    std::unordered_map<uint64_t, Block> blocks;
  };

  void add(int64_t now_ns, int32_t device, uint64_t address, const Block& block);
  void send(int64_t now_ns, int32_t device, const Block& block, int64_t bytes);

  Process& process_;
  const Attributor& attributor_;
  Observer& observer_;
  std::map<int32_t, Device> devices_;
};

}  // namespace opscope::attribution
