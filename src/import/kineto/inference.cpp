#include "import/kineto/inference.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <set>
#include <utility>

namespace opscope::kineto {
namespace {

template <class Visit>
void for_each_outermost(const EventList& list, Visit visit) {
  int64_t busy_until_ns = INT64_MIN;
  for (const CompactEvent& event : list) {
    if (event.start_ns < busy_until_ns) continue;
    busy_until_ns = event.end_ns();
    visit(event);
  }
}

/// The first of those with the most. Null if none has any.
template <class Count>
const EventTrack* track_with_most(const EventSorter& sorter, Count count) {
  const EventTrack* best = nullptr;
  size_t most = 0;
  for (const EventTrack& track : sorter.tracks) {
    if (const size_t own = count(track); own > most) {
      most = own;
      best = &track;
    }
  }
  return best;
}

class StepList {
 public:
  explicit StepList(const EventSorter& sorter) : sorter_(sorter), now_ns_(sorter.start_ns) {}

  void add(const EventTrack& track, uint64_t number, int64_t start_ns, int64_t end_ns) {
    if (end_ns <= now_ns_ && !steps_.empty()) return;  // Inside the step before.
    thread_ = track.index;
    if (start_ns > now_ns_) {
      push(steps_.empty() ? number - std::min<uint64_t>(number, 1) : steps_.back().number, false,
           start_ns);
    }
    push(number, true, end_ns);
  }

  void end_step(const EventTrack& track, int64_t end_ns) {
    add(track, steps_.size(), now_ns_, end_ns);
  }

  std::vector<InferredStep> finish() {
    if (steps_.empty()) {
      // The thread that began first: autograd's may have more operators.
      const EventTrack* track = track_with_most(sorter_, [this](const EventTrack& it) -> size_t {
        const EventList& calls = it[Category::kOperator];
        return calls.empty() ? 0 : sorter_.end_ns - calls.front().start_ns + 1;
      });
      thread_ = track != nullptr ? track->index : 0;
    }
    push(steps_.empty() ? 0 : steps_.back().number + 1, false, sorter_.end_ns);
    return std::move(steps_);
  }

 private:
  void push(uint64_t number, bool complete, int64_t end_ns) {
    steps_.push_back({number, now_ns_, end_ns, thread_, complete});
    now_ns_ = end_ns;
  }

  const EventSorter& sorter_;
  std::vector<InferredStep> steps_;
  int64_t now_ns_;
  uint32_t thread_ = 0;
};

struct PassInterval {
  enum class IntervalType : uint8_t { kBreak, kForward, kNode, kOther };

  int64_t start_ns;
  int64_t end_ns;
  IntervalType type;
};

/// What the steps' thread did, and the nodes of autograd's threads, by start.
class PassIntervals {
  using IntervalType = PassInterval::IntervalType;

 public:
  PassIntervals(const EventSorter& sorter, const NameClassifier& classifier, const EventTrack& main,
                const std::vector<InferredStep>& steps) {
    add(steps, [](const InferredStep& step) {
      return PassInterval{step.start_ns, step.start_ns, IntervalType::kBreak};
    });
    add(main[Category::kScope],
        [&classifier](const CompactEvent& scope) -> std::optional<PassInterval> {
          if (classifier[scope].role == NameClass::kPlain) return std::nullopt;
          return PassInterval{scope.start_ns, scope.end_ns(), IntervalType::kBreak};
        });
    for (const EventTrack& track : sorter.tracks) {
      const bool is_main = &track == &main;
      bool has_own_forward = false;
      if (!is_main) {
        for_each_outermost(track[Category::kOperator], [&](const CompactEvent& call) {
          has_own_forward |= classifier.is_forward(call);
        });
      }
      if (has_own_forward) continue;
      add(track[Category::kOperator],
          [&classifier, is_main, busy_until_ns = INT64_MIN](
              const CompactEvent& call) mutable -> std::optional<PassInterval> {
            if (call.start_ns < busy_until_ns) return std::nullopt;
            busy_until_ns = call.end_ns();
            if (classifier.is_node(call))
              return PassInterval{call.start_ns, call.end_ns(), IntervalType::kNode};
            if (!is_main) return std::nullopt;
            return PassInterval{
                call.start_ns, call.end_ns(),
                classifier.is_forward(call) ? IntervalType::kForward : IntervalType::kOther};
          });
    }
  }

  std::optional<PassInterval> next() {
    if (heads_.empty()) return std::nullopt;
    const NextInterval head = heads_.top();
    heads_.pop();
    pull_from(head.source);
    return head.interval;
  }

 private:
  struct NextInterval {
    PassInterval interval;
    size_t source;

    bool operator<(const NextInterval& other) const {
      return std::tie(interval.start_ns, source) > std::tie(other.interval.start_ns, other.source);
    }
  };

  template <class Items, class Convert>
  void add(const Items& items, Convert convert) {
    sources_.emplace_back([at = items.begin(), end = items.end(), convert]() mutable {
      std::optional<PassInterval> found;
      while (!found && at != end) found = convert(*at++);
      return found;
    });
    pull_from(sources_.size() - 1);
  }

  void pull_from(size_t source) {
    if (const std::optional<PassInterval> interval = sources_[source]())
      heads_.push({*interval, source});
  }

  std::vector<std::function<std::optional<PassInterval>()>> sources_;
  std::priority_queue<NextInterval> heads_;
};

}  // namespace

std::vector<InferredStep> find_steps(const EventSorter& sorter, const NameClassifier& classifier) {
  StepList list(sorter);
  const auto is_optimizer = [&](const CompactEvent& scope) {
    return classifier[scope].role == NameClass::kOptimizerStep;
  };
  const auto optimizer_steps = [&](const EventTrack& track) -> size_t {
    return std::count_if(track[Category::kScope].begin(), track[Category::kScope].end(),
                         is_optimizer);
  };
  const auto size_of = [](Category category) {
    return [category](const EventTrack& it) { return it[category].size(); };
  };
  if (const EventTrack* marked = track_with_most(sorter, size_of(Category::kStep))) {
    for (const CompactEvent& step : (*marked)[Category::kStep]) {
      list.add(*marked, step.id, step.start_ns, step.end_ns());
    }
  } else if (const EventTrack* training = track_with_most(sorter, optimizer_steps)) {
    const EventList& scopes = (*training)[Category::kScope];
    const NameIndex first = std::find_if(scopes.begin(), scopes.end(), is_optimizer)->name;
    for (const CompactEvent& scope : scopes) {
      if (scope.name == first) list.end_step(*training, scope.end_ns());
    }
  } else if (const EventTrack* calling = track_with_most(sorter, size_of(Category::kModule))) {
    const EventList& calls = (*calling)[Category::kModule];
    for_each_outermost(calls, [&](const CompactEvent& call) {
      if (call.name == calls.front().name) list.end_step(*calling, call.end_ns());
    });
  }
  return list.finish();
}

// A pass runs from the first to the last of an unbroken series of forward operators, or of nodes.
void infer_passes(EventSorter& sorter, const NameClassifier& classifier,
                  const std::vector<InferredStep>& steps) {
  using IntervalType = PassInterval::IntervalType;
  const bool wants_forward = !sorter.has(Category::kModule);
  const bool wants_backward = !sorter.has(Category::kBackward);
  if (steps.front().thread == 0 || !(wants_forward || wants_backward)) return;
  EventTrack& main = sorter.tracks[steps.front().thread - 1];
  PassInterval run{INT64_MIN, INT64_MIN, IntervalType::kBreak};
  const auto finish_run = [&] {
    const bool is_forward = run.type == IntervalType::kForward;
    if (is_forward ? wants_forward : run.type == IntervalType::kNode && wants_backward) {
      main.lists[is_forward ? Category::kForward : Category::kBackward].push_back(
          {run.start_ns, std::min(run.end_ns - run.start_ns, kLongestSpanNs)});
    }
  };
  PassIntervals intervals(sorter, classifier, main, steps);
  while (const std::optional<PassInterval> pulled = intervals.next()) {
    const PassInterval& next = *pulled;
    if (next.type == run.type) {
      run.end_ns = std::max(run.end_ns, next.end_ns);
    } else if (next.start_ns >= run.end_ns &&
               !(run.type == IntervalType::kForward && next.type == IntervalType::kOther)) {
      finish_run();
      run = next;
    }
  }
  finish_run();
}

// The profiler numbers threads in its own way, and each thread counts sequence numbers apart. So
// each such number gets the thread that had used the most of its nodes' sequence numbers by then.
std::map<uint16_t, uint32_t> find_forward_threads(const EventSorter& sorter,
                                                  const NameClassifier& classifier) {
  constexpr size_t kSampledNodes = 256;
  struct SampledNode {
    uint16_t forward_thread;
    int64_t start_ns;
  };
  std::multimap<uint64_t, SampledNode> nodes;
  std::map<uint16_t, size_t> counts;
  for (const EventTrack& track : sorter.tracks) {
    for (const CompactEvent& call : track[Category::kOperator]) {
      const SequenceNumber sequence = SequenceNumber::unpack(call.id);
      if (!sequence.is_known || !classifier.is_node(call)) continue;
      if (counts[sequence.forward_thread]++ < kSampledNodes) {
        nodes.insert({sequence.number, {sequence.forward_thread, call.start_ns}});
      }
    }
  }
  std::map<std::pair<uint16_t, uint32_t>, size_t> matches;
  for (const EventTrack& track : sorter.tracks) {
    uint64_t previous = 0;
    for (const CompactEvent& call : track[Category::kOperator]) {
      if (!classifier.is_forward(call) || std::exchange(previous, call.id) == call.id) continue;
      auto [node, end] = nodes.equal_range(SequenceNumber::unpack(call.id).number);
      for (; node != end; ++node) {
        if (call.start_ns <= node->second.start_ns) {
          ++matches[{node->second.forward_thread, track.index}];
        }
      }
    }
  }
  std::multimap<size_t, std::pair<uint16_t, uint32_t>, std::greater<>> ranking;
  for (const auto& [pair, count] : matches) ranking.insert({count, pair});
  std::map<uint16_t, uint32_t> threads;
  std::set<uint32_t> taken;
  for (const auto& [count, pair] : ranking) {
    if (!threads.contains(pair.first) && taken.insert(pair.second).second) threads.insert(pair);
  }
  return threads;
}

}  // namespace opscope::kineto
