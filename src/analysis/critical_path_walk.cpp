// The part of CriticalPath that goes back in time from the end of each step, always to what the
// current piece of work had to wait for, until it has covered the step's length. It crosses to
// another rank at the start of that rank's part of a collective, so it compares no two clocks.
#include <unordered_map>

#include "analysis/critical_path.h"

namespace opscope::analysis {
namespace {

using IntervalType = PathInterval::Type;

// A stream starts its next kernel sooner than this, unless it waits for another.
constexpr int64_t kLongestQueueGapNs = 20'000;
// No stream or thread lies further back among the others' intervals.
constexpr ptrdiff_t kMostIntervalsSearched = 4096;

/// The intervals that end at `ns` or before, the latest first.
auto ending_by(const std::vector<PathInterval>& all, int64_t ns) {
  const auto end = std::ranges::upper_bound(all, ns, {}, &PathInterval::end_ns);
  return std::pair(std::make_reverse_iterator(end), all.rend());
}

class PathWalker {
 public:
  explicit PathWalker(CriticalPath& path) : path_(path) {
    for (const RankTimeline& rank : path.processes) {
      for (const auto* all : {&rank.waits, &rank.work}) {
        for (const PathInterval& it : *all) {
          if (it.type != IntervalType::kCollective) continue;
          Arrival& last = last_arrivals_.try_emplace(it.key, Arrival{&rank, &it}).first->second;
          if (length_ns(it) < length_ns(*last.interval)) last = {&rank, &it};
        }
      }
    }
  }

  void walk(const RankTimeline& rank, const PathStep& step) {
    rank_ = &rank;
    left_ns_ = step.end_ns - step.start_ns;
    thread_ = step.thread;
    now_ns_ = step.end_ns;
    // The CPU may be ahead, and then the step ends when its last work does.
    const auto last =
        std::find_if(rank.work.rbegin(), rank.work.rend(), [&step](const PathInterval& it) {
          return it.launched_ns >= step.start_ns && it.launched_ns < step.end_ns;
        });
    work_ = last != rank.work.rend() && last->end_ns > step.end_ns ? &*last : nullptr;
    // Work of no length could otherwise lead to itself.
    for (int idle_rounds = 0; left_ns_ > 0;) {
      const int64_t before_ns = left_ns_;
      work_ != nullptr ? leave_work() : leave_thread();
      idle_rounds = left_ns_ == before_ns ? idle_rounds + 1 : 0;
      if (idle_rounds > 8) add_thread_time(now_ns_ - 1);
      if (idle_rounds > 8) work_ = nullptr;
    }
  }

 private:
  struct Arrival {
    const RankTimeline* rank;
    const PathInterval* interval;
  };

  static int64_t length_ns(const PathInterval& it) { return it.end_ns - it.start_ns; }

  void add(std::string_view kind, ContextIndex context, int64_t since_ns) {
    const int64_t ns = std::clamp<int64_t>(now_ns_ - since_ns, 0, left_ns_);
    if (ns != 0) path_.parts_ns[{rank_->rank, std::string(kind), rank_->labels[context]}] += ns;
    left_ns_ -= ns;
    now_ns_ = std::min(now_ns_, since_ns);
  }

  /// Where the thread is in no module, a pass on another thread is what it waits for.
  void add_thread_time(int64_t since_ns) {
    const std::vector<PathInterval>& slices = rank_->slices;
    while (now_ns_ > since_ns && left_ns_ > 0) {
      const auto next = std::ranges::lower_bound(slices, now_ns_, {}, &PathInterval::end_ns);
      const PathInterval* own = nullptr;
      const PathInterval* other = nullptr;
      for (auto it = next; it != slices.end() && it - next < kMostIntervalsSearched; ++it) {
        if (it->start_ns < now_ns_) {
          const bool is_pass =
              it->activity == Activity::kBackward || it->activity == Activity::kForward;
          if (it->thread == thread_) own = &*it;
          if (it->thread != thread_ && is_pass && (other == nullptr || other->context == kOutside))
            other = &*it;
        }
        if (it->thread == thread_) break;
      }
      const bool waits =
          own == nullptr || (own->context == kOutside && own->activity == Activity::kBackward);
      const PathInterval* slice = waits && other != nullptr ? other : own;
      const int64_t previous_ns = next != slices.begin() ? std::prev(next)->end_ns : INT64_MIN;
      add(activity_word(slice != nullptr ? slice->activity : Activity::kOther),
          slice != nullptr ? slice->context : kOutside,
          std::max({since_ns, previous_ns, slice != nullptr ? slice->start_ns : INT64_MIN}));
    }
  }

  /// The transfer is on the path, and before it the rank that came last.
  const PathInterval& cross_collective(const PathInterval& own) {
    const auto [rank, last] = last_arrivals_.at(own.key);
    now_ns_ = own.end_ns;
    add("communication", own.context, own.end_ns - length_ns(*last));
    rank_ = rank;
    now_ns_ = last->start_ns;
    thread_ = last->thread;
    return *last;
  }

  void leave_thread() {
    const auto [first, end] = ending_by(rank_->waits, now_ns_);
    const auto wait = std::find_if(first, end, [this](const PathInterval& it) {
      const bool is_awaited = it.type != IntervalType::kCollective || it.awaited_ns < it.end_ns;
      return it.end_ns < now_ns_ - left_ns_ ||
             (it.thread == thread_ && is_awaited && length_ns(it) != 0);
    });
    add_thread_time(wait != end ? wait->end_ns : now_ns_ - left_ns_);
    if (left_ns_ == 0) return;
    if (wait->type == IntervalType::kCollective) {
      cross_collective(*wait);
      return;
    }
    const auto [work, no_work] = ending_by(rank_->work, wait->end_ns);
    if (work == no_work || work->end_ns <= wait->start_ns) return add_thread_time(wait->start_ns);
    add("launch", wait->context, work->end_ns);
    work_ = &*work;
  }

  void leave_work() {
    const PathInterval* work = std::exchange(work_, nullptr);
    if (work->type == IntervalType::kCollective) {
      work = &cross_collective(*work);
    } else {
      now_ns_ = work->end_ns;
      add(work->type == IntervalType::kKernel ? "kernel" : "copy", work->context, work->start_ns);
    }
    const auto [first, all_end] = ending_by(rank_->work, work->start_ns);
    const auto end = first + std::min(all_end - first, kMostIntervalsSearched);
    const auto latest = std::find_if(first, end, [work](auto& it) { return &it != work; });
    const auto previous = std::find_if(
        latest, end, [work](auto& it) { return &it != work && it.stream == work->stream; });
    const int64_t ready_ns =
        std::max(work->launched_ns, previous != end ? previous->end_ns : INT64_MIN);
    const bool waits_for_other = latest != end && latest->end_ns > ready_ns &&
                                 ready_ns < work->start_ns - kLongestQueueGapNs;
    const auto before = waits_for_other ? latest : previous;
    if (before != end && before->end_ns >= work->launched_ns) {
      work_ = &*before;
      add("launch", work->context, before->end_ns);
    } else if (work->launched_ns != INT64_MIN) {
      thread_ = work->thread;
      add("launch", work->context, work->launched_ns);
    }
  }

  CriticalPath& path_;
  std::unordered_map<std::string_view, Arrival> last_arrivals_;  // By key.
  // Where the walk is.
  const RankTimeline* rank_ = nullptr;
  uint32_t thread_ = 0;
  const PathInterval* work_ = nullptr;  // Null on a thread.
  int64_t now_ns_ = 0;
  int64_t left_ns_ = 0;
};

}  // namespace

void CriticalPath::finalize(const ReportOptions& /*options*/) {
  std::map<uint64_t, std::pair<const RankTimeline*, PathStep>> longest;  // By step.
  for (const RankTimeline& rank : processes) {
    for (const PathStep& step : rank.steps) {
      auto& [where, known] = longest[step.number];
      if (where == nullptr || step.end_ns - step.start_ns > known.end_ns - known.start_ns) {
        where = &rank;
        known = step;
      }
    }
  }
  PathWalker walker(*this);
  for (const auto& entry : longest) walker.walk(*entry.second.first, entry.second.second);
  steps = longest.size();
}

}  // namespace opscope::analysis
