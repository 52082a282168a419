#include "import/kineto/root_calls.h"

#include <set>

#include "import/kineto/event_parser.h"
#include "import/kineto/span_tracker.h"
#include "model/kinds.h"

namespace opscope::kineto {
namespace {

/// A call of a module from outside any other.
struct OuterCall {
  const CompactEvent* span;
  const CompactEvent* frame;  // Of the method that it may be a part of. Null if there is none.
};

bool is_forward_frame(const Process& process, const CompactEvent& frame) {
  return process.names[frame.name].ends_with(kForwardSuffix);
}

std::vector<OuterCall> find_outer_calls(const Process& process, const EventTrack& track) {
  FrameStack backward(track[Category::kBackward]);
  FrameStack own_frames(track[Category::kFrame]);
  FrameStack torch_frames(track[Category::kTorchForwardFrame]);
  std::vector<OuterCall> calls;
  for_each_outermost(track[Category::kModule], [&](const CompactEvent& span) {
    if (backward.innermost_at(span.start_ns) != nullptr) return;  // Checkpointing reruns it.
    const CompactEvent* frame = nullptr;  // The outermost `forward`, or else the caller.
    const CompactEvent* caller = nullptr;
    for (FrameStack* frames : {&torch_frames, &own_frames}) {
      caller = nullptr;
      for (const CompactEvent* it : frames->open_at(span.start_ns)) {
        if (it->duration_ns <= span.duration_ns) continue;  // The module's own forward.
        caller = it;
        if (is_forward_frame(process, *it) &&
            (frame == nullptr || it->start_ns < frame->start_ns)) {
          frame = it;
        }
      }
    }
    calls.push_back({&span, frame != nullptr ? frame : caller});
  });
  return calls;
}

/// A trace does not say which functions are a module's methods. Beside `forward`, those are taken
/// for one that run more than once, and each time call several modules but none of them twice.
std::set<NameIndex> find_methods(const Process& process, std::span<const OuterCall> calls) {
  std::map<NameIndex, size_t> runs;
  std::set<NameIndex> methods;
  std::set<NameIndex> loops;
  std::map<const CompactEvent*, std::set<NameIndex>> called;
  for (const auto& [span, frame] : calls) {
    if (frame == nullptr) continue;
    if (is_forward_frame(process, *frame)) methods.insert(frame->name);
    std::set<NameIndex>& modules = called[frame];
    if (!modules.insert(span->name).second) {
      loops.insert(frame->name);
    } else if (modules.size() == 2) {
      ++runs[frame->name];
    }
  }
  for (const auto& [name, count] : runs) {
    if (count > 1 && !loops.contains(name)) methods.insert(name);
  }
  return methods;
}

/// Autograd numbers an operator only while gradients are on.
bool has_gradients(const EventList& operators, const InferredRootCall& call) {
  auto it = std::ranges::lower_bound(operators, call.start_ns, {}, &CompactEvent::start_ns);
  for (; it != operators.end() && it->start_ns < call.end_ns; ++it) {
    if (SequenceNumber::unpack(it->id).is_known) return true;
  }
  return false;
}

bool trains(const EventSorter& sorter, const NameClassifier& classifier) {
  return std::ranges::any_of(sorter.tracks, [&](const EventTrack& track) {
    return std::ranges::any_of(track[Category::kOperator],
                               [&](const CompactEvent& it) { return classifier.is_node(it); });
  });
}

/// Beside a model, a loss or a lone layer is auxiliary. A trace does not say which has parameters.
void mark_auxiliary(const Process& process, std::span<CallClass> classes,
                    const std::set<size_t>& of_methods) {
  std::set<ModuleIndex> parents;
  for (const Module& module : process.modules) parents.insert(module.parent);
  const auto role = [&](const CallClass& it) {
    if (parents.contains(it.module) || of_methods.contains(&it - classes.data())) return 2;
    return process.names[process.modules[it.module].type].ends_with("Loss") ? 0 : 1;
  };
  int highest = 0;
  for (const CallClass& it : classes) highest = std::max(highest, role(it));
  for (CallClass& it : classes) it.is_auxiliary = role(it) < highest;
}

}  // namespace

RootCalls find_root_calls(EventSorter& sorter, const NameClassifier& classifier) {
  const EventTrack* track = sorter.track_with_most(Category::kModule);
  if (track == nullptr) return {};
  RootCalls found{track->index, {}, {}};
  const std::vector<OuterCall> calls = find_outer_calls(sorter.process, *track);
  const std::set<NameIndex> methods = find_methods(sorter.process, calls);
  std::vector<CallClass> classes;
  std::map<std::pair<ModuleIndex, bool>, size_t> positions;
  std::set<size_t> of_methods;
  for (auto first = calls.begin(), next = first; first != calls.end(); first = next) {
    const bool is_method = first->frame != nullptr && methods.contains(first->frame->name);
    while (++next != calls.end() && is_method && next->frame == first->frame) continue;
    InferredRootCall call{first->span->start_ns, std::prev(next)->span->end_ns()};
    const ModuleIndex module = classifier[*first->span].module;
    const bool with_gradients = has_gradients((*track)[Category::kOperator], call);
    const auto [known, is_new] = positions.try_emplace({module, with_gradients}, classes.size());
    if (is_new) classes.push_back({module, 0, with_gradients, with_gradients});
    call.call_class = known->second;
    if (is_method) of_methods.insert(call.call_class);
    found.calls.push_back(call);
  }
  mark_auxiliary(sorter.process, classes, of_methods);
  found.classes = assign_kinds(sorter.process, classes, trains(sorter, classifier), {});
  return found;
}

}  // namespace opscope::kineto
