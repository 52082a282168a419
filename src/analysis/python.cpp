#include "analysis/python.h"

#include <numeric>

#include "analysis/statistics.h"
#include "analysis/times.h"
#include "model/python_stacks.h"

namespace opscope::analysis {
namespace {

struct SamplePlace {
  uint32_t thread;
  StackIndex stack;
  ContextIndex context;
  NameIndex outermost;
  Activity activity;
  ThreadStatus status;

  auto operator<=>(const SamplePlace&) const = default;
};

/// "Thread-N (work)" for "Thread-12 (work)", so that the threads of a pool are one group.
std::string without_numbers(const std::string& name) {
  std::string text;
  for (size_t at = 0; at < name.size();) {
    const size_t end = std::min(name.size(), name.find_first_not_of("0123456789", at));
    text += end == at ? name[at] : 'N';
    at = std::max(end, at + 1);
  }
  return text;
}

class PythonAnalysis : public AnalysisOf<PythonAnalysis, PythonStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_sample(const Event& event) {
    if (event.sample.is_main_thread) main_thread_ = event.thread;
    sums_[{event.thread, event.id, event.context, event.outermost, event.activity,
           event.sample.status}] += SampledTime::of(event);
  }

  void on_slice(const Event& slice) {
    if (slice.thread != main_thread_ && main_thread_ != 0) return;
    grown_to(measured_[slice.thread], slice.context)[slice.activity] += slice.duration_ns();
  }

  void finish(const ModuleTree& tree) override {
    if (sums_.empty()) return;
    is_wanted_ = tree.contexts_in(options_.module);
    const std::array<double, kActivities> factors = main_thread_factors();
    for (auto [place, time] : sums_) {
      if (!is_wanted_[place.context]) continue;
      if (place.thread == main_thread_) {
        time.ns = std::llround(static_cast<double>(time.ns) *
                               factors.at(static_cast<size_t>(place.activity)));
      }
      add_to_functions(place, time);
      add_to_flame_graph(tree, place, time);
    }
  }

 private:
  /// The time of each activity is known exactly, so the samples need only divide it. That takes out
  /// most of their noise, and makes this view agree with the others.
  std::array<double, kActivities> main_thread_factors() {
    ActivityTimes sampled = {};
    int64_t all_sampled_ns = 0;
    for (const auto& [place, time] : sums_) {
      if (place.thread != main_thread_) continue;
      all_sampled_ns += time.ns;
      if (is_wanted_[place.context]) sampled[place.activity] += time.ns;
    }
    ActivityTimes measured = {};
    const std::vector<ActivityTimes>& by_context = measured_[main_thread_];
    for (size_t context = 0; context < by_context.size(); ++context) {
      if (is_wanted_[context]) measured += by_context[context];
    }
    if (!options_.module) measured[Activity::kOther] += process().wall_ns - measured.total_ns();
    // Not if the samples cover only a part of the time, as when the thread has ended.
    const bool covers_all =
        !process().has_concurrent_steps && 2 * all_sampled_ns >= process().wall_ns;
    std::array<double, kActivities> factors{};
    for (size_t i = 0; i < kActivities; ++i) {
      factors.at(i) = covers_all && measured[i] > 0 ? ratio(measured[i], sampled[i]) : 1;
    }
    return factors;
  }

  size_t group_in(CallTree& tree, uint32_t thread) const {
    return tree.child(kNoNode, CallType::kThreads,
                      without_numbers(python_thread_name(process(), thread)), process().role);
  }

  size_t add_frames(CallTree& tree, size_t node, std::span<const StackIndex> frames) const {
    for (const StackIndex frame : frames) {
      const PythonFunction& function = function_of(process(), frame);
      node =
          tree.child(node, function.is_library ? CallType::kLibraryFunction : CallType::kFunction,
                     function.name, source_of(function, function.first_line));
    }
    return node;
  }

  void add_to_functions(const SamplePlace& place, SampledTime time) {
    const std::vector<StackIndex> all = all_frames(process(), place.stack);
    for (const StackIndex frame : all) {
      const PythonFunction& function = function_of(process(), frame);
      if (!function.file.empty()) continue;
      (function.is_library ? result_.shortened_samples : result_.unread_samples) += time.samples;
      break;
    }
    const std::vector<StackIndex> frames =
        options_.libraries ? all : shown_frames(process(), place.stack);
    CallTree& tree = result_.functions;
    tree.add(add_frames(tree, group_in(tree, place.thread), frames),
             process().stacks[frames.back()].line, place.status, time);
  }

  void add_to_flame_graph(const ModuleTree& modules, const SamplePlace& place, SampledTime time) {
    CallTree& tree = result_.flame_graph;
    const auto [outer, inner] = split_at_torch(process(), place.stack);
    size_t node = add_frames(tree, group_in(tree, place.thread), outer);
    if (place.activity != Activity::kOther && place.activity != Activity::kForward) {
      node = tree.child(node, CallType::kPhase, std::string(activity_word(place.activity)));
    }
    std::vector<size_t> called;
    for (ContextIndex at = place.context; at != kOutside; at = process().contexts[at].caller) {
      if (called.empty() || called.back() != modules.node_of(at))
        called.push_back(modules.node_of(at));
    }
    for (auto it = called.rbegin(); it != called.rend(); ++it) {
      node = tree.child(node, CallType::kModule, modules.label(*it), modules.nodes()[*it].type);
    }
    node = add_frames(tree, node, inner);
    if (place.outermost != 0) node = tree.child(node, CallType::kOperator, name(place.outermost));
    tree.add(node, 0, place.status, time);
  }

  std::map<SamplePlace, SampledTime> sums_;
  std::map<uint32_t, std::vector<ActivityTimes>> measured_;  // By thread and context.
  uint32_t main_thread_ = 0;
  std::vector<bool> is_wanted_;  // By context.
};

}  // namespace

int64_t CallNode::self_ns() const {
  int64_t sum_ns = 0;
  for (const auto& entry : self_ns_by_line) sum_ns += entry.second;
  return sum_ns;
}

size_t CallTree::child(size_t parent, CallType type, const std::string& name,
                       const std::string& source) {
  const auto [found, is_new] = children_.try_emplace({parent, name, source}, nodes_.size());
  if (is_new) nodes_.push_back({parent, type, name, source});
  return found->second;
}

void CallTree::add(size_t node, uint32_t line, ThreadStatus status, SampledTime time) {
  nodes_[node].self_ns_by_line[line] += time.ns;
  for (bool is_own = false; node != kNoNode; node = nodes_[node].parent) {
    is_own |= nodes_[node].type == CallType::kFunction;
    nodes_[node].has_own_functions |= is_own;
    nodes_[node].status_ns.at(static_cast<size_t>(status)) += time.ns;
    nodes_[node].samples += time.samples;
  }
}

void CallTree::merge(CallTree&& later) {
  std::vector<size_t> own;
  for (const CallNode& it : later.nodes_) {
    own.push_back(
        child(it.parent == kNoNode ? kNoNode : own[it.parent], it.type, it.name, it.source));
    CallNode& node = nodes_[own.back()];
    for (size_t i = 0; i < node.status_ns.size(); ++i) node.status_ns.at(i) += it.status_ns.at(i);
    node.samples += it.samples;
    node.has_own_functions |= it.has_own_functions;
    add_by_key(node.self_ns_by_line, it.self_ns_by_line);
  }
}

std::vector<size_t> CallTree::sorted() const {
  const auto importance = [this](size_t index) {
    const CallNode& node = nodes_[index];
    if (node.parent != kNoNode) return std::pair(false, node.total_ns());
    const int64_t active_ns = node.total_ns() - node.ns(ThreadStatus::kBlocked);
    return std::pair(node.name == kMainThread && node.source != kDataWorkerRole, active_ns);
  };
  std::vector<size_t> open(nodes_.size());
  std::iota(open.begin(), open.end(), 0);
  std::ranges::stable_sort(open, {}, importance);
  std::vector<std::vector<size_t>> children(nodes_.size());
  for (const size_t node : open) {
    if (nodes_[node].parent != kNoNode) children[nodes_[node].parent].push_back(node);
  }
  std::erase_if(open, [this](size_t node) { return nodes_[node].parent != kNoNode; });
  std::vector<size_t> order;
  while (!open.empty()) {
    order.push_back(open.back());
    open.pop_back();
    open.insert(open.end(), children[order.back()].begin(), children[order.back()].end());
  }
  return order;
}

void PythonStats::merge(PythonStats&& later) {
  functions.merge(std::move(later.functions));
  flame_graph.merge(std::move(later.flame_graph));
  unread_samples += later.unread_samples;
  shortened_samples += later.shortened_samples;
}

std::unique_ptr<Analysis> make_analysis(PythonStats& result, const ReportOptions& options) {
  return std::make_unique<PythonAnalysis>(result, options);
}

}  // namespace opscope::analysis
