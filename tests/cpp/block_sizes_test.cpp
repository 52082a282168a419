#include "adapters/cuda_memory/block_sizes.h"

#include <gtest/gtest.h>

namespace opscope::cuda_memory {
namespace {

TEST(BlockSizes, FollowTheCachingAllocatorsRules) {
  constexpr size_t kMiB = size_t{1} << 20U;
  BlockSizes sizes;
  sizes.add_segment(100 * kMiB, 20 * kMiB);
  EXPECT_EQ(sizes.allocate(kMiB, 1), 512U);
  EXPECT_EQ(sizes.allocate(100 * kMiB, 9 * kMiB + 1), 9 * kMiB + 512);
  // What is left of the segment is too little to split off.
  EXPECT_EQ(sizes.allocate(109 * kMiB + 512, 10 * kMiB), 11 * kMiB - 512);
  sizes.release(100 * kMiB);
  EXPECT_EQ(sizes.allocate(100 * kMiB, 9 * kMiB), 9 * kMiB + 512);
  // In an expandable segment.
  EXPECT_EQ(sizes.allocate(200 * kMiB, 2 * kMiB), 2 * kMiB);
}

}  // namespace
}  // namespace opscope::cuda_memory
