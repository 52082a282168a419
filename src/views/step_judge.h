// Splits each step's time into its parts, and decides which steps were slow, and why.
#pragma once

#include <array>
#include <functional>

#include "views/handlers.h"

namespace opscope::views {

using ActivityTimes = std::array<int64_t, kActivities>;

inline int64_t& part_of(ActivityTimes& times, Activity activity) {
  return times[static_cast<size_t>(activity)];
}
inline int64_t part_of(const ActivityTimes& times, Activity activity) {
  return times[static_cast<size_t>(activity)];
}

struct JudgedStep {
  uint64_t number = 0;
  int64_t wall_ns = 0;
  ActivityTimes parts_ns = {};  // They add up to wall_ns.
  int64_t preempted_ns = 0;
  int64_t device_ns = 0;
  int64_t peak_bytes = 0;
  bool warmup = false;
  bool slow = false;
  bool only_preempted = false;  // It would count as slow but for preempted_ns.
  int64_t excess_ns = 0;        // Of a slow one, over the median.
  std::string cause = {};  // Empty if it is not slow, or until `grown` has been given its name.
  ContextIndex grown = kOutside;
  std::string inputs = {};

  void serialize(auto& archive) {
    archive(number, wall_ns, parts_ns, preempted_ns, device_ns, peak_bytes, warmup, slow,
            only_preempted, excess_ns, cause, grown, inputs);
  }
};

/// Judges a step against the few hundred around it, so memory does not grow with the run, and a
/// run may change its pace.
class StepJudge : public views::Handlers {
 public:
  explicit StepJudge(std::function<void(JudgedStep)> take) : take_(std::move(take)) {}

  void begin_process(const Process& process) override { process_ = &process; }
  void on_slice(const Event& slice) override;
  void on_step(const Event& step) override;
  void on_work(const Event& work) override;
  void on_memory(const Event& change) override;
  void on_inputs(const Event& call) override;
  void end_process(const Process& process) override;

 private:
  struct Pending {
    JudgedStep step;
    int64_t any_gc_ns = 0;      // Any thread's collection stops them all.
    std::vector<float> own_ns;  // By context.
  };
  struct Norm;

  void judge(size_t count);
  void find_cause(Pending& pending, Norm& norm) const;
  [[nodiscard]] ContextIndex deepest_grown(const Pending& pending, Norm& norm) const;

  std::function<void(JudgedStep)> take_;
  const Process* process_ = nullptr;
  Pending open_;
  std::vector<std::pair<uint32_t, ActivityTimes>> by_thread_;
  std::map<int32_t, int64_t> live_bytes_;  // By device.
  std::vector<Pending> pending_;
};

}  // namespace opscope::views
