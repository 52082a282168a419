// How long a thread has waited for its collectives, from records with exact times.
#include "attribution/collective_tracker.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <utility>

namespace opscope {
namespace {

using DurationAndExposed = std::pair<int64_t, int64_t>;

enum : uint64_t { kBucketKey = 1, kBarrierKey };

Event collective_record(uint64_t key, int64_t now_ns, const Event::Collective& collective) {
  Event event = {};
  event.thread = 1;
  event.correlation = key;
  event.start_ns = now_ns;
  event.collective = collective;
  return event;
}

/// Backward has no more nodes at 10 and ends at 100. The thread then waits for a barrier from 120
/// to 150. The backend's thread records the end of the bucket at `recorded_ns`.
std::map<uint64_t, DurationAndExposed> bucket_and_barrier(int64_t recorded_ns) {
  const Process process;
  const auto signature = std::make_shared<Signature>();
  attribution::CollectiveTracker tracker(process);
  Batch out;
  const auto begin = [&](uint64_t key, int64_t now_ns, uint32_t bucket_plus_one) {
    Event event = collective_record(key, now_ns, {.bucket_plus_one = bucket_plus_one});
    event.signature = signature.get();
    tracker.begin(event, true, out);
    tracker.end(collective_record(key, now_ns, {.work = key, .state = CollectiveState::kIssued}),
                {}, out);
  };
  for (int64_t now_ns = 0; now_ns <= 200; ++now_ns) {
    const Event finished = collective_record(
        kBucketKey, now_ns, {.work = kBarrierKey, .state = CollectiveState::kFinished});
    if (now_ns == 0) begin(kBucketKey, now_ns, 1);
    if (now_ns == 100) tracker.end_backward(1, 10, now_ns);
    if (now_ns == 110) begin(kBarrierKey, now_ns, 0);
    if (now_ns == 120) tracker.wait(collective_record(0, now_ns, {.is_synchronous = true}), out);
    if (now_ns == 150) tracker.wait(finished, out);
    if (now_ns == recorded_ns) tracker.end(finished, 10, out);
  }
  std::map<uint64_t, DurationAndExposed> times;
  for (const Event& event : out.events) {
    times[event.correlation] = {event.duration_ns(), event.collective.exposed_ns};
  }
  return times;
}

TEST(CollectiveTracker, TheWaitForABucketIsExposedHoweverLateItsEndIsRecorded) {
  for (const int64_t recorded_ns : std::array{90, 105, 115, 130, 160}) {
    const int64_t end_ns = std::min<int64_t>(recorded_ns, 100);
    const std::map<uint64_t, DurationAndExposed> expected = {{kBucketKey, {end_ns, end_ns - 10}},
                                                             {kBarrierKey, {40, 30}}};
    EXPECT_EQ(bucket_and_barrier(recorded_ns), expected) << recorded_ns;
  }
}

}  // namespace
}  // namespace opscope
