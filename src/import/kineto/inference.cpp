#include "import/kineto/inference.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <set>
#include <utility>

namespace opscope::kineto {
namespace {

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
