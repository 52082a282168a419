// Decides which new signatures are traced, so that no stream of calls is much slower than eager.
#pragma once

#include <algorithm>
#include <atomic>
#include <mutex>
#include <string>
#include <unordered_set>

namespace opscope::replay {

/// It counts calls, and reads no clock, so the same calls are always traced. That works because the
/// cost of a trace and the saving of a replay both grow with the operators in a call. The unit is a
/// hundredth of what Python and the dispatcher add to an eager call. Any thread may use it.
class TracingBudget {
 public:
  void note_replay() { add(kSavingOfReplay); }
  void note_eager_call() { add(kAllowanceOfEagerCall); }
  /// `node_count` is zero for one that failed.
  void note_trace(size_t node_count) {
    const bool is_small = node_count != 0 && node_count < kFewestNodesCharged;
    if (!is_small || small_traces_++ >= kFreeSmallTraces) balance_ -= kCostOfTrace;
  }
  void reset() {
    balance_ = kLargestBalance;
    small_traces_ = 0;
  }

  /// The second half of the balance is kept for signatures that have come before.
  bool admits(const std::string& key) {
    if (balance_ > kLargestBalance / 2) return true;
    const std::lock_guard lock(mutex_);
    if (seen_keys_.size() == kMostKeys) seen_keys_.clear();
    const bool is_new = seen_keys_.insert(std::hash<std::string>()(key)).second;
    return !is_new && balance_ >= kCostOfTrace;
  }

 private:
  static constexpr int64_t kCostOfTrace = 400;
  static constexpr int64_t kSavingOfReplay = 60;
  static constexpr int64_t kAllowanceOfEagerCall = 2;
  static constexpr int64_t kLargestBalance = 16 * kCostOfTrace;
  // The cost of a small graph's trace is a few milliseconds that no call of it compares with.
  static constexpr size_t kFewestNodesCharged = 32;
  static constexpr size_t kFreeSmallTraces = 32;
  static constexpr size_t kMostKeys = size_t{1} << 16U;

  void add(int64_t amount) {
    if (balance_.load(std::memory_order_relaxed) < kLargestBalance) balance_ += amount;
  }

  std::atomic<int64_t> balance_ = kLargestBalance;
  std::atomic<size_t> small_traces_ = 0;
  std::mutex mutex_;
  std::unordered_set<size_t> seen_keys_;
};

}  // namespace opscope::replay
