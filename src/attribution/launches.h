// Joins device work to the runtime call that launched it, and so to an operator, module and step.
// A source calls it in time order, beside its Attributor.
#pragma once

#include <deque>
#include <vector>

#include "attribution/attributor.h"
#include "model/model.h"

namespace opscope::attribution {

class Launches {
 public:
  Launches(Process& process, const Attributor& attributor, Observer& observer)
      : process_(process), attributor_(attributor), observer_(observer) {}

  /// A call of the runtime or the driver begins now. Sends its span at once. Correlation zero
  /// stands for none. A call may launch any amount of work, as a graph's does.
  void call(const Attributor::Thread& thread, NameIndex name, uint64_t correlation,
            int64_t start_ns, int64_t end_ns);

  /// Work starts now. A device's clock may run ahead of the CPU's, so work whose launch has not
  /// been seen waits a while for it, and later work waits behind it.
  void start(const DeviceWork& work);

  /// Sends the work that still waits. Process::lost counts "work_without_launch".
  void finish();

 private:
  struct Entry {
    uint64_t correlation = 0;
    Launch launch;
    bool reported = false;
  };

  struct Waiting {
    DeviceWork work;
    bool reported = false;  // Holds if no launch is found.
  };

  [[nodiscard]] const Entry* find(uint64_t correlation) const;
  bool may_launch(NameIndex name);
  void remember(const Entry& entry);
  void send(DeviceWork work, const Entry* entry, bool reported);
  void send_waiting(int64_t now_ns);

  Process& process_;
  const Attributor& attributor_;
  Observer& observer_;
  // Two generations of calls, each with an open-addressed index of positions plus one. When the
  // newer is full, the older is forgotten.
  std::vector<Entry> newer_;
  std::vector<Entry> older_;
  std::vector<uint32_t> newer_index_;
  std::vector<uint32_t> older_index_;
  std::deque<Waiting> waiting_;
  std::vector<std::optional<bool>> may_launch_;  // By name.
};

}  // namespace opscope::attribution
