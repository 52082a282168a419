// Joins device work to the runtime call that launched it, and so to an operator, module and step.
#pragma once

#include <deque>
#include <optional>
#include <unordered_map>
#include <vector>

#include "model/event.h"
#include "model/losses.h"

namespace opscope::attribution {

/// Call it in time order. Each function appends to `out` the events that are then complete.
class LaunchTracker {
 public:
  LaunchTracker(const std::vector<std::string>& names, Losses& lost) : names_(names), lost_(lost) {}

  /// A call of the runtime or the driver begins now, with what its work will inherit. Correlation
  /// zero stands for none. A call may launch any amount of work, as a graph's does.
  void call(const Event& call, bool reported, std::vector<Event>& out);

  /// Work starts now. A device's clock may run ahead of the CPU's, so work whose launch has not
  /// been seen waits a while for it, and later work waits behind it. `step` and `reported` hold if
  /// no launch is found.
  void start(Event work, uint64_t step, bool reported, std::vector<Event>& out);

  void finish(std::vector<Event>& out) { send_waiting(INT64_MAX, out); }

  /// Whether work that is reported may still come.
  [[nodiscard]] bool awaits_reported_work() const;

 private:
  struct Entry {
    Event event;
    bool reported;
  };

  /// When the newer of two is full, the older is forgotten.
  struct Generation {
    std::unordered_map<uint64_t, Entry> calls;  // By correlation.
    bool has_reported = false;
  };

  [[nodiscard]] const Entry* find(uint64_t correlation) const;
  bool may_launch(NameIndex name);
  void send_waiting(int64_t now_ns, std::vector<Event>& out);

  const std::vector<std::string>& names_;
  Losses& lost_;
  Generation newer_;
  Generation older_;
  std::deque<Entry> waiting_;
  std::vector<std::optional<bool>> may_launch_;  // By name.
};

}  // namespace opscope::attribution
