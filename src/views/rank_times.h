// What the ranks view keeps of one process: its steps, their collectives, and where its time went.
#pragma once

#include <array>
#include <unordered_map>

#include "views/device_work.h"

namespace opscope::views {

using ActivityTimes = std::array<int64_t, kActivities>;

struct RankStep {
  int64_t wall_ns = 0;
  int64_t device_ns = 0;  // In the kernels that it launched, those of collectives apart.
  ActivityTimes activities = {};
  /// Starts and durations, in order, by name.
  std::map<std::string, std::vector<std::pair<int64_t, int64_t>>> collectives;

  void serialize(auto& archive) { archive(wall_ns, device_ns, activities, collectives); }
};

struct RankTimes {
  std::optional<uint64_t> rank;
  uint32_t pid = 0;
  std::string file;
  std::map<uint64_t, RankStep> steps;  // The complete ones, if there are any.
  /// A recording's step 0 holds the start-up, so it is shown but not judged, nor part of the below.
  bool skips_first = false;
  std::map<std::pair<std::string, Activity>, int64_t> module_ns;  // Without children.
  std::map<std::string, int64_t> call_ns;                         // Self time.

  void serialize(auto& archive) {
    archive(rank, pid, file, steps, skips_first, module_ns, call_ns);
  }
};

class RankCollector {
 public:
  explicit RankCollector(const Process& process) : process_(process), communication_(process) {}

  void add_span(const Event& span);
  void add_slice(const Event& slice);
  void add_step(const Event& step);
  void add_work(const Event& work);
  RankTimes finish();

 private:
  struct Collective {
    int64_t asked_ns;  // When the CPU asked for it, which tells its step.
    int64_t start_ns;
    int64_t duration_ns;
    NameIndex name;
  };

  struct OwnTimes {
    std::unordered_map<uint64_t, int64_t> slices;  // The context, then a byte for the activity.
    std::unordered_map<NameIndex, int64_t> calls;

    void take(OwnTimes& other);
  };

  struct Steps {
    std::vector<std::pair<Event, ActivityTimes>> list;
    OwnTimes own;
  };

  bool is_collective(NameIndex name);

  const Process& process_;
  CommunicationKernels communication_;
  std::vector<std::optional<bool>> is_collective_;
  std::vector<Collective> collectives_;
  std::map<uint64_t, int64_t> device_ns_;        // By step.
  std::map<uint32_t, ActivityTimes> by_thread_;  // Of the current step.
  OwnTimes current_;
  Steps complete_;
  Steps first_;
  Steps partial_;
};

}  // namespace opscope::views
