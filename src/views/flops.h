// The two columns that views add for floating-point operations.
#pragma once

#include <cstdint>

#include "views/table.h"

namespace opscope::views {

/// Stops at the largest integer, which hours on a large accelerator reach.
inline int64_t add_flops(int64_t a, int64_t b) { return a > INT64_MAX - b ? INT64_MAX : a + b; }

inline Value flops_cell(int64_t flops) { return known_if(flops != 0 && flops != INT64_MAX, flops); }

inline Value flop_rate_cell(int64_t flops, int64_t ns) {
  if (flops_cell(flops).is_null() || ns == 0) return {};
  return static_cast<double>(flops) * 1e9 / static_cast<double>(ns);
}

/// People are shown the columns only if some row has FLOPs.
inline void add_flop_columns(Table& table, bool shown) {
  table.columns.push_back({"flops", shown ? "FLOPs" : "", Unit::kFlops, 5});
  table.columns.push_back({"flops_per_s", shown ? "Achieved" : "", Unit::kFlopRate, 3});
}

}  // namespace opscope::views
