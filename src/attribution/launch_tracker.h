// Joins device work to the runtime call that launched it, and so to an operator, module and step.
#pragma once

#include <tsl/robin_map.h>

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

  /// A launch has added the node in its `correlation` to a CUDA graph. Kernels that the node runs
  /// later have this launch's module and operator.
  void capture(const Event& launch);
  void copy_node(uint64_t node, uint64_t original);

  void finish(std::vector<Event>& out) { send_waiting(INT64_MAX, out); }

  /// Whether work that is reported may still come.
  [[nodiscard]] bool awaits_reported_work() const;

 private:
  /// What work takes from its runtime call. Tens of thousands are kept, so it is no whole Event.
  struct Launch {
    int64_t start_ns;
    int64_t end_ns;
    uint64_t step;
    const Signature* signature;  // The attributor keeps it alive.
    NameIndex name;
    uint32_t thread;
    ContextIndex context;
    NameIndex outermost;
    NameIndex source;
    NameIndex innermost;
    NameIndex with_flops;
    Direction direction;
    Activity activity;
    Coverage coverage;
    bool reported;

    static Launch of(const Event& call, bool reported);
    void pass_on(Event& work) const;
    void pass_on_origin(Event& work) const;
  };

  /// Spreads any pattern of correlations over a table whose size is a power of two.
  struct CorrelationHash {
    size_t operator()(uint64_t correlation) const {
      return correlation * 0x9e3779b97f4a7c15U >> 32U;
    }
  };

  /// When the newer of two is full, the older is forgotten.
  struct Generation {
    std::vector<Launch> launches;
    tsl::robin_map<uint64_t, uint32_t, CorrelationHash> positions;
    bool has_reported = false;
  };

  struct WaitingWork {
    Event work = {};
    bool reported;
  };

  [[nodiscard]] const Launch* launch_of(const Event& work) const;
  bool may_launch(NameIndex name);
  void apply_capture(Event& work);
  void send_waiting(int64_t now_ns, std::vector<Event>& out);

  const std::vector<std::string>& names_;
  Losses& lost_;
  Generation newer_;
  Generation older_;
  std::deque<WaitingWork> waiting_;
  std::unordered_map<uint64_t, Launch> captures_;  // By graph node.
  std::vector<std::optional<bool>> may_launch_;    // By name.
};

}  // namespace opscope::attribution
