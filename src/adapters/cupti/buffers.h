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

class Buffers {
 public:
  /// About 4,000 launches. It comes back once all of them have run, so a crash loses one or two.
  static constexpr size_t kBytes = size_t{1} << 20U;

  struct Filled {
    std::unique_ptr<uint64_t[]> words;  // NOLINT(*-avoid-c-arrays): records are 8-aligned.
    size_t used_bytes = 0;

    [[nodiscard]] uint8_t* data() const { return reinterpret_cast<uint8_t*>(words.get()); }
  };

  /// Never refuses while there is memory: a refusal drops records, and has hung drivers.
  uint8_t* lend() {
    const std::lock_guard lock(mutex_);
    if (spare_.empty()) spare_.push_back({std::make_unique<uint64_t[]>(kBytes / 8)});
    uint8_t* data = spare_.back().data();
    lent_[data] = {std::move(spare_.back()), ++loans_};
    spare_.pop_back();
    return data;
  }

  /// Ignores a buffer of another tool's. Returns how many wait to be decoded.
  size_t take_back(uint8_t* data, size_t used_bytes) {
    const std::lock_guard lock(mutex_);
    if (auto loan = lent_.extract(data)) {
      filled_.push_back({std::move(loan.mapped().first.words), std::min(used_bytes, kBytes)});
    }
    return filled_.size();
  }

  std::vector<Filled> take_filled() {
    const std::lock_guard lock(mutex_);
    return std::exchange(filled_, {});
  }

  void recycle(Filled buffer) {
    const std::lock_guard lock(mutex_);
    if (spare_.size() < kMostSpare) spare_.push_back(std::move(buffer));
  }

  [[nodiscard]] uint64_t loans() {
    const std::lock_guard lock(mutex_);
    return loans_;
  }

  /// Whether CUPTI still has one of the first `loans` buffers.
  [[nodiscard]] bool is_any_out(uint64_t loans) {
    const std::lock_guard lock(mutex_);
    return std::any_of(lent_.begin(), lent_.end(),
                       [=](auto& it) { return it.second.second <= loans; });
  }

 private:
  static constexpr size_t kMostSpare = 8;

  std::mutex mutex_;
  std::vector<Filled> spare_;
  std::vector<Filled> filled_;
  std::map<uint8_t*, std::pair<Filled, uint64_t>> lent_;  // With the loan's number.
  uint64_t loans_ = 0;
};

}  // namespace opscope::cupti
