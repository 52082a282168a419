// The buffers that CUPTI fills. Its callbacks, which may run inside a launch, only move them
// between lists, under a lock that is never held across a call of CUPTI or of the recorder.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace opscope::cupti {

class ActivityBuffers {
 public:
  /// About 4,000 launches. It comes back once all of them have run, so a crash loses one or two.
  static constexpr size_t kBytes = size_t{1} << 20U;

  struct ActivityBuffer {
    std::unique_ptr<uint64_t[]> words;  // NOLINT(*-avoid-c-arrays): records are 8-aligned.
    size_t used_bytes = 0;

    [[nodiscard]] uint8_t* data() const { return reinterpret_cast<uint8_t*>(words.get()); }
  };

  /// Never refuses while there is memory: a refusal drops records, and has hung drivers.
  uint8_t* request() {
    const std::lock_guard lock(mutex_);
    if (free_.empty()) free_.push_back({std::make_unique<uint64_t[]>(kBytes / 8)});
    uint8_t* data = free_.back().data();
    requested_[data] = {std::move(free_.back()), ++request_count_};
    free_.pop_back();
    return data;
  }

  /// Ignores a buffer of another tool's. Returns how many wait to be decoded.
  size_t complete(uint8_t* data, size_t used_bytes) {
    const std::lock_guard lock(mutex_);
    if (auto entry = requested_.extract(data)) {
      completed_.push_back({std::move(entry.mapped().first.words), std::min(used_bytes, kBytes)});
    }
    return completed_.size();
  }

  std::vector<ActivityBuffer> take_completed() {
    const std::lock_guard lock(mutex_);
    return std::exchange(completed_, {});
  }

  void recycle(ActivityBuffer buffer) {
    const std::lock_guard lock(mutex_);
    if (free_.size() < kMostFree) free_.push_back(std::move(buffer));
  }

  [[nodiscard]] uint64_t request_count() {
    const std::lock_guard lock(mutex_);
    return request_count_;
  }

  /// Whether CUPTI still has one of the first `request_count` buffers.
  [[nodiscard]] bool is_any_incomplete(uint64_t request_count) {
    const std::lock_guard lock(mutex_);
    return std::any_of(requested_.begin(), requested_.end(),
                       [=](auto& it) { return it.second.second <= request_count; });
  }

 private:
  static constexpr size_t kMostFree = 8;

  std::mutex mutex_;
  std::vector<ActivityBuffer> free_;
  std::vector<ActivityBuffer> completed_;
  std::map<uint8_t*, std::pair<ActivityBuffer, uint64_t>> requested_;  // With its number.
  uint64_t request_count_ = 0;
};

}  // namespace opscope::cupti
