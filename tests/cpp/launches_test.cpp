#include <gtest/gtest.h>

#include "attribution/attributor.h"

namespace opscope {
namespace {

TEST(Launches, JoinGraphsEarlyWorkAndWorkBehindPolling) {
  Process process;
  process.names = {"", "cudaGraphLaunch", "cudaEventQuery", "aten::mm"};
  Batch in;
  const auto add = [&](EventKind kind, int64_t now_ns, NameIndex name, uint64_t correlation) {
    in.events.push_back({.kind = kind,
                         .id = name,
                         .start_ns = now_ns,
                         .end_ns = now_ns + 1,
                         .correlation = correlation});
  };
  add(EventKind::kRuntime, 0, 1, 1);
  in.add(EventKind::kStepBegin, 0, 2).step_info = {.level = Level::kOps};
  add(EventKind::kKernel, 3, 0, 1);  // Its step is not reported.
  add(EventKind::kKernel, 4, 0, 9);  // It has no launch.
  add(EventKind::kKernel, 5, 0, 2);  // The device's clock runs ahead.
  add(EventKind::kOperator, 6, 3, 0);
  add(EventKind::kRuntime, 7, 1, 2);
  add(EventKind::kEnd, 9, 0, 0);
  for (uint64_t poll = 10; poll < 100'000; ++poll) add(EventKind::kRuntime, 10, 2, poll);
  add(EventKind::kKernel, 11, 0, 2);
  add(EventKind::kLastRecord, 12, 0, 0);

  attribution::Attributor attributor(process, {});
  Batch out;
  attributor.attribute(in, out);
  std::vector<std::pair<int64_t, NameIndex>> joined;
  for (const Event& event : out.events) {
    if (event.is_work()) joined.emplace_back(event.start_ns, event.work.innermost);
  }
  EXPECT_EQ(joined, (decltype(joined){{4, 0}, {5, 3}, {11, 3}}));
  attributor.finish(12, process, out);
  EXPECT_EQ(process.lost[Loss::kWorkWithoutLaunch], 1);
}

}  // namespace
}  // namespace opscope
