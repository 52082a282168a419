// Pairs the modules of two recordings, also where one of them has put a wrapper around some.
#pragma once

#include <span>

#include "analysis/step_profile.h"

namespace opscope::analysis {

struct RegionPair {
  /// Before and after, as positions in each side's regions. Beside a region itself, a side may have
  /// the inner ones that a wrapper under its name leads down to. It is empty if it lacks the
  /// region.
  std::array<std::vector<size_t>, 2> sides;
  size_t parent = kNoNode;  // A pair before this one.
};

std::vector<RegionPair> pair_regions(std::span<const ProfiledRegion> before,
                                     std::span<const ProfiledRegion> after);

}  // namespace opscope::analysis
