// Remembers, for one thread, which module and line were running when each autograd node was
// created.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "model/event.h"

namespace opscope::attribution {

struct PlacedRegion;

class SequenceMap {
 public:
  struct Owner {
    ContextIndex context = kOutside;
    NameIndex source = 0;
    PlacedRegion* region = nullptr;  // If the node runs a compiled graph's backward.

    bool operator==(const Owner&) const = default;
  };

  /// The numbers handed out since the last call, up to `next`, belong to `owner`.
  void advance(uint64_t next, Owner owner) {
    if (ends_.empty() || next < ends_.back()) {
      ends_.assign(1, next);
      owners_.assign(1, {});
    } else if (owner == owners_.back() && ends_.size() > 1) {
      ends_.back() = next;
    } else if (next > ends_.back()) {
      if (ends_.size() == kMaxRanges) forget_older_half();
      ends_.push_back(next);
      owners_.push_back(owner);
    }
  }

  /// Whether the node was made before the first call of advance(), or since then forgotten.
  [[nodiscard]] bool precedes_all(uint64_t sequence) const { return sequence < ends_.front(); }

  /// Nothing if the node is so old that its owner has been forgotten.
  [[nodiscard]] std::optional<Owner> find(uint64_t sequence) const {
    // Nearly every node is of the latest forward, and the rest of a long run is out of the cache.
    const auto recent = ends_.end() - std::min<ptrdiff_t>(std::ssize(ends_), 1024);
    const bool is_recent = recent != ends_.end() && *recent <= sequence;
    const auto range = std::upper_bound(is_recent ? recent : ends_.begin(), ends_.end(), sequence);
    if (range == ends_.begin() && has_forgotten_) return std::nullopt;
    return range == ends_.end() ? Owner() : owners_[static_cast<size_t>(range - ends_.begin())];
  }

 private:
  // Bounds memory at 12 MiB. A backward pass reaches a quarter of a million module calls back.
  static constexpr size_t kMaxRanges = size_t{1} << 19U;

  void forget_older_half() {
    ends_.erase(ends_.begin(), ends_.begin() + kMaxRanges / 2);
    owners_.erase(owners_.begin(), owners_.begin() + kMaxRanges / 2);
    has_forgotten_ = true;
  }

  std::vector<uint64_t> ends_;  // The first range has no known start.
  std::vector<Owner> owners_;
  bool has_forgotten_ = false;
};

}  // namespace opscope::attribution
