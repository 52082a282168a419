#include "import/kineto/steps.h"

#include <algorithm>

namespace opscope::kineto {
namespace {

class StepList {
 public:
  explicit StepList(const EventSorter& sorter) : sorter_(sorter), now_ns_(sorter.start_ns) {}

  void add(uint32_t thread, uint64_t number, int64_t start_ns, int64_t end_ns) {
    if (end_ns <= now_ns_ && !steps_.empty()) return;  // Inside the step before.
    thread_ = thread;
    if (start_ns > now_ns_) {
      push(steps_.empty() ? number - std::min<uint64_t>(number, 1) : steps_.back().number, false,
           start_ns);
    }
    push(number, true, end_ns);
  }

  void end_step(uint32_t thread, int64_t end_ns) { add(thread, steps_.size(), now_ns_, end_ns); }

  std::vector<InferredStep> finish() {
    if (steps_.empty()) {
      // The thread that began first: autograd's may have more operators.
      const EventTrack* track = sorter_.track_with_most([this](const EventTrack& it) -> size_t {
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

/// One optimizer counts. Another takes over if both step several times in a row, or once the first
/// steps no more and the other steps more often than it ever did between two steps of the first. A
/// trace tells optimizers apart only by their class.
void end_steps_of_optimizers(const EventList& scopes, uint32_t thread, StepList& list) {
  constexpr ptrdiff_t kStepsInTurn = 4;
  std::map<NameIndex, const CompactEvent*> last;
  for (const CompactEvent& scope : scopes) last[scope.name] = &scope;
  const CompactEvent* counted = &scopes.front();
  ptrdiff_t counted_in_row = 0;
  std::map<NameIndex, std::pair<size_t, size_t>> others;  // The most so far, and since the last.
  for (auto scope = scopes.begin(), row = scope, row_end = scope; scope != scopes.end(); ++scope) {
    if (scope == row_end) {
      row = scope;
      row_end = std::find_if(row, scopes.end(), [&](auto& it) { return it.name != row->name; });
    }
    if (scope->name != counted->name) {
      auto& [most, now] = others[scope->name];
      const bool has_turn = std::min(counted_in_row, row_end - row) >= kStepsInTurn;
      if (++now <= most || !(has_turn || counted == last[counted->name])) continue;
      others.clear();
    }
    for (auto& [name, steps] : others) steps = {std::max(steps.first, steps.second), 0};
    counted = &*scope;
    counted_in_row = row_end - row;
    list.end_step(thread, scope->end_ns());
  }
}

}  // namespace

std::vector<InferredStep> find_steps(EventSorter& sorter, const NameClassifier& classifier,
                                     const RootCalls& root_calls) {
  StepList list(sorter);
  const auto optimizer_steps = [&](const EventTrack& track) {
    EventList steps;
    std::ranges::copy_if(track[Category::kScope], std::back_inserter(steps), [&](auto& scope) {
      return classifier[scope].role == NameClass::kOptimizerStep;
    });
    return steps;
  };
  if (const EventTrack* marked = sorter.track_with_most(Category::kStep)) {
    const EventList& steps = (*marked)[Category::kStep];
    for (const CompactEvent& it : steps) list.add(marked->index, it.id, it.start_ns, it.end_ns());
    sorter.process.step_source = StepSource::kManual;
    sorter.process.marked_steps = {steps.front().id, std::max(steps.front().id, steps.back().id)};
  } else if (const EventTrack* training = sorter.track_with_most(
                 [&](const EventTrack& it) { return optimizer_steps(it).size(); })) {
    end_steps_of_optimizers(optimizer_steps(*training), training->index, list);
  } else {
    for (const InferredRootCall& call : root_calls.calls) {
      if (!root_calls.classes[call.call_class].root_call.is_auxiliary) {
        list.end_step(root_calls.thread, call.end_ns);
      }
    }
  }
  return list.finish();
}

}  // namespace opscope::kineto
