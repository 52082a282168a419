// Finds each device's longest idle gaps in one process, and what the CPU was doing in them.
#pragma once

#include <array>
#include <deque>

#include "model/module_tree.h"

namespace opscope::views {

struct IdleGap {
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  std::string activity;
  std::optional<std::string> module;
  int64_t module_ns = 0;
  std::optional<std::string> call;  // An operator, node or scope.
  int64_t call_ns = 0;
  std::string next_work;
  bool was_launched = false;  // Before the gap began, so the device did not wait for the CPU.

  void serialize(auto& archive) {
    archive(start_ns, duration_ns, activity, module, module_ns, call, call_ns, next_work,
            was_launched);
  }
};

class IdleGaps {
 public:
  void add_span(const Event& span);
  void add_slice(const Event& slice);
  /// Its device had been idle since `since_ns`.
  void add_gap(int64_t since_ns, const Event& next);
  /// No further gap can start before this.
  void forget_until(int64_t time_ns);

  /// The longest first.
  [[nodiscard]] std::vector<IdleGap> of(uint32_t device, const Process& process,
                                        const ModuleTree& tree) const;

 private:
  /// A call or a slice.
  struct Busy {
    int64_t start_ns;
    int64_t end_ns;
    uint32_t thread;
    uint32_t id;  // A name or a context.
    bool is_call;
    Activity activity;
  };

  struct CallShare {
    int64_t ns = 0;
    int64_t shortest_ns = INT64_MAX;
  };

  struct Gap {
    int64_t start_ns;
    Event next;
    std::map<NameIndex, CallShare> calls = {};
    std::map<ContextIndex, int64_t> contexts = {};
    std::array<int64_t, kActivities> activities = {};

    [[nodiscard]] int64_t duration_ns() const { return next.start_ns - start_ns; }
    void charge(const Busy& busy);
    [[nodiscard]] IdleGap describe(const Process& process, const ModuleTree& tree) const;
  };

  void add(const Busy& busy);

  // A gap is known only when it ends, so what ended in it is kept; what ends later is added then.
  std::deque<Busy> history_;
  std::map<uint32_t, std::vector<Gap>> longest_;
  int64_t latest_gap_end_ns_ = INT64_MIN;
};

}  // namespace opscope::views
