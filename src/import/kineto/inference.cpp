#include "import/kineto/inference.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <set>
#include <utility>

namespace opscope::kineto {
namespace {

template <class Visit>
void for_each_outermost(const Lane& lane, Visit visit) {
  int64_t busy_until_ns = INT64_MIN;
  for (const CompactEvent& event : lane) {
    if (event.start_ns < busy_until_ns) continue;
    busy_until_ns = event.end_ns();
    visit(event);
  }
}

/// The first of those with the most. Null if none has any.
template <class Count>
const Track* track_with_most(const Timeline& timeline, Count count) {
  const Track* best = nullptr;
  size_t most = 0;
  for (const Track& track : timeline.tracks) {
    if (const size_t own = count(track); own > most) {
      most = own;
      best = &track;
    }
  }
  return best;
}

class StepList {
 public:
  explicit StepList(const Timeline& timeline) : timeline_(timeline), now_ns_(timeline.start_ns) {}

  void add(const Track& track, uint64_t number, int64_t start_ns, int64_t end_ns) {
    if (end_ns <= now_ns_ && !steps_.empty()) return;  // Inside the step before.
    thread_ = track.index;
    if (start_ns > now_ns_) {
      push(steps_.empty() ? number - std::min<uint64_t>(number, 1) : steps_.back().step, false,
           start_ns);
    }
    push(number, true, end_ns);
  }

  void end_step(const Track& track, int64_t end_ns) { add(track, steps_.size(), now_ns_, end_ns); }

  std::vector<Event> finish() {
    if (steps_.empty()) {
      // The thread that began first: autograd's may have more operators.
      const Track* track = track_with_most(timeline_, [this](const Track& it) -> size_t {
        const Lane& calls = it[Kind::kOperator];
        return calls.empty() ? 0 : timeline_.end_ns - calls.front().start_ns + 1;
      });
      thread_ = track != nullptr ? track->index : 0;
    }
    push(steps_.empty() ? 0 : steps_.back().step + 1, false, timeline_.end_ns);
    return std::move(steps_);
  }

 private:
  void push(uint64_t number, bool complete, int64_t end_ns) {
    steps_.push_back({.kind = EventKind::kStep,
                      .thread = thread_,
                      .start_ns = now_ns_,
                      .end_ns = end_ns,
                      .step = number,
                      .step_info = {0, 0, timeline_.process.level, complete}});
    now_ns_ = end_ns;
  }

  const Timeline& timeline_;
  std::vector<Event> steps_;
  int64_t now_ns_;
  uint32_t thread_ = 0;
};

struct Stretch {
  enum class Type : uint8_t { kBreak, kForward, kNode, kOther };

  int64_t start_ns;
  int64_t end_ns;
  Type type;
};

/// What the steps' thread did, and the nodes of autograd's threads, by start.
class Stretches {
  using Type = Stretch::Type;

 public:
  Stretches(const Timeline& timeline, const Meanings& meanings, const Track& main,
            const std::vector<Event>& steps) {
    add(steps, [](const Event& step) {
      return Stretch{step.start_ns, step.start_ns, Type::kBreak};
    });
    add(main[Kind::kScope], [&meanings](const CompactEvent& scope) -> std::optional<Stretch> {
      if (meanings[scope].role == Role::kPlain) return std::nullopt;
      return Stretch{scope.start_ns, scope.end_ns(), Type::kBreak};
    });
    for (const Track& track : timeline.tracks) {
      const bool is_main = &track == &main;
      bool trains_apart = false;
      if (!is_main) {
        for_each_outermost(track[Kind::kOperator], [&](const CompactEvent& call) {
          trains_apart |= meanings.is_forward(call);
        });
      }
      if (trains_apart) continue;
      add(track[Kind::kOperator],
          [&meanings, is_main,
           busy_until_ns = INT64_MIN](const CompactEvent& call) mutable -> std::optional<Stretch> {
            if (call.start_ns < busy_until_ns) return std::nullopt;
            busy_until_ns = call.end_ns();
            if (meanings.is_node(call)) return Stretch{call.start_ns, call.end_ns(), Type::kNode};
            if (!is_main) return std::nullopt;
            return Stretch{call.start_ns, call.end_ns(),
                           meanings.is_forward(call) ? Type::kForward : Type::kOther};
          });
    }
  }

  std::optional<Stretch> next() {
    if (heads_.empty()) return std::nullopt;
    const Head head = heads_.top();
    heads_.pop();
    draw(head.source);
    return head.stretch;
  }

 private:
  struct Head {
    Stretch stretch;
    size_t source;

    bool operator<(const Head& other) const {
      return std::tie(stretch.start_ns, source) > std::tie(other.stretch.start_ns, other.source);
    }
  };

  template <class Items, class Convert>
  void add(const Items& items, Convert convert) {
    sources_.emplace_back([at = items.begin(), end = items.end(), convert]() mutable {
      std::optional<Stretch> found;
      while (!found && at != end) found = convert(*at++);
      return found;
    });
    draw(sources_.size() - 1);
  }

  void draw(size_t source) {
    if (const std::optional<Stretch> stretch = sources_[source]()) heads_.push({*stretch, source});
  }

  std::vector<std::function<std::optional<Stretch>()>> sources_;
  std::priority_queue<Head> heads_;
};

}  // namespace

std::vector<Event> find_steps(const Timeline& timeline, const Meanings& meanings) {
  StepList list(timeline);
  const auto is_optimizer = [&](const CompactEvent& scope) {
    return meanings[scope].role == Role::kOptimizerStep;
  };
  const auto optimizer_steps = [&](const Track& track) -> size_t {
    return std::count_if(track[Kind::kScope].begin(), track[Kind::kScope].end(), is_optimizer);
  };
  const auto size_of = [](Kind kind) {
    return [kind](const Track& it) { return it[kind].size(); };
  };
  if (const Track* marked = track_with_most(timeline, size_of(Kind::kStep))) {
    for (const CompactEvent& step : (*marked)[Kind::kStep]) {
      list.add(*marked, step.id, step.start_ns, step.end_ns());
    }
  } else if (const Track* training = track_with_most(timeline, optimizer_steps)) {
    const Lane& scopes = (*training)[Kind::kScope];
    const NameIndex first = std::find_if(scopes.begin(), scopes.end(), is_optimizer)->name;
    for (const CompactEvent& scope : scopes) {
      if (scope.name == first) list.end_step(*training, scope.end_ns());
    }
  } else if (const Track* calling = track_with_most(timeline, size_of(Kind::kModule))) {
    const Lane& calls = (*calling)[Kind::kModule];
    for_each_outermost(calls, [&](const CompactEvent& call) {
      if (call.name == calls.front().name) list.end_step(*calling, call.end_ns());
    });
  }
  return list.finish();
}

// A pass runs from the first to the last of an unbroken series of forward operators, or of nodes.
void infer_passes(Timeline& timeline, const Meanings& meanings, const std::vector<Event>& steps) {
  using Type = Stretch::Type;
  const bool wants_forward = !timeline.has(Kind::kModule);
  const bool wants_backward = !timeline.has(Kind::kBackward);
  if (steps.front().thread == 0 || !(wants_forward || wants_backward)) return;
  Track& main = timeline.tracks[steps.front().thread - 1];
  Stretch run{INT64_MIN, INT64_MIN, Type::kBreak};
  const auto finish_run = [&] {
    const bool is_forward = run.type == Type::kForward;
    if (is_forward ? wants_forward : run.type == Type::kNode && wants_backward) {
      main.lanes[is_forward ? Kind::kForward : Kind::kBackward].push_back(
          {run.start_ns, std::min(run.end_ns - run.start_ns, kLongestSpanNs)});
    }
  };
  Stretches stretches(timeline, meanings, main, steps);
  while (const std::optional<Stretch> drawn = stretches.next()) {
    const Stretch& next = *drawn;
    if (next.type == run.type) {
      run.end_ns = std::max(run.end_ns, next.end_ns);
    } else if (next.start_ns >= run.end_ns &&
               !(run.type == Type::kForward && next.type == Type::kOther)) {
      finish_run();
      run = next;
    }
  }
  finish_run();
}

// The profiler numbers threads in its own way, and each thread counts sequence numbers apart. So
// some nodes of each such number vote for the threads that had used their sequence number by then.
std::map<uint16_t, uint32_t> find_forward_threads(const Timeline& timeline,
                                                  const Meanings& meanings) {
  constexpr size_t kVoters = 256;
  struct Voter {
    uint16_t forward_thread;
    int64_t start_ns;
  };
  std::multimap<uint64_t, Voter> voters;
  std::map<uint16_t, size_t> counts;
  for (const Track& track : timeline.tracks) {
    for (const CompactEvent& call : track[Kind::kOperator]) {
      const Sequence sequence = Sequence::unpack(call.id);
      if (!sequence.is_known || !meanings.is_node(call)) continue;
      if (counts[sequence.forward_thread]++ < kVoters) {
        voters.insert({sequence.number, {sequence.forward_thread, call.start_ns}});
      }
    }
  }
  std::map<std::pair<uint16_t, uint32_t>, size_t> votes;
  for (const Track& track : timeline.tracks) {
    uint64_t previous = 0;
    for (const CompactEvent& call : track[Kind::kOperator]) {
      if (!meanings.is_forward(call) || std::exchange(previous, call.id) == call.id) continue;
      auto [voter, end] = voters.equal_range(Sequence::unpack(call.id).number);
      for (; voter != end; ++voter) {
        if (call.start_ns <= voter->second.start_ns) {
          ++votes[{voter->second.forward_thread, track.index}];
        }
      }
    }
  }
  std::multimap<size_t, std::pair<uint16_t, uint32_t>, std::greater<>> ranking;
  for (const auto& [pair, count] : votes) ranking.insert({count, pair});
  std::map<uint16_t, uint32_t> threads;
  std::set<uint32_t> taken;
  for (const auto& [count, pair] : ranking) {
    if (!threads.contains(pair.first) && taken.insert(pair.second).second) threads.insert(pair);
  }
  return threads;
}

}  // namespace opscope::kineto
