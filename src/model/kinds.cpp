#include "model/kinds.h"

#include <algorithm>
#include <set>

#include "model/module_tree.h"

namespace opscope {
namespace {

/// A process in which each class has been called once, with one context for each at its end.
Process with_calls_of(const Process& process, std::span<const CallClass> classes,
                      std::span<const Context> contexts) {
  Process calls;
  calls.names = process.names;
  calls.modules = process.modules;
  for (const Context& context : contexts) {
    if (context.caller == kOutside && context.module != kNoModule)
      calls.contexts.push_back(context);
  }
  ModuleIndex first_graph = kNoModule;
  for (const CallClass& it : classes) {
    // Each compilation of a function makes a new one for the same work, and wraps it.
    const Module& wrapped = process.modules[process.modules[it.module].wraps];
    const bool is_graph = process.names[wrapped.type] == "GraphModule";
    if (is_graph && first_graph == kNoModule) first_graph = it.module;
    calls.contexts.push_back({kOutside, is_graph ? first_graph : it.module});
  }
  return calls;
}

class KindRules {
 public:
  KindRules(const Process& process, std::span<const CallClass> classes, bool trains,
            std::span<const Context> contexts)
      : calls_(with_calls_of(process, classes, contexts)),
        tree_(calls_),
        classes_(classes),
        trains_(trains) {
    for (const CallClass& it : classes) {
      if (it.is_auxiliary) auxiliary_.insert(node_of(it));
    }
    for (const CallClass& it : classes) {
      if (is_auxiliary(it)) continue;
      callees_.insert(callee_of(it));
      roots_.insert(root_of(it).root);
      if (it.starts_generation) {
        generating_.insert(callee_of(it));
        generating_roots_.insert(root_of(it).root);
      }
      if (!trains || !it.with_gradients) continue;
      trained_roots_.insert(root_of(it).root);
      trained_types_.insert(root_of(it).type);
      if (it.in_training_mode) roots_trained_in_training_mode_.insert(root_of(it).root);
    }
  }

  [[nodiscard]] bool is_auxiliary(const CallClass& it) const {
    return auxiliary_.contains(node_of(it));
  }

  [[nodiscard]] bool is_in_generating_model(const CallClass& it) const {
    return generating_roots_.contains(root_of(it).root) && !generating_.contains(callee_of(it));
  }

  /// kNoKind if it goes by its name.
  [[nodiscard]] KindIndex common_kind(const CallClass& it) const {
    const ModuleNode& root = root_of(it);
    if (trains_ && it.with_gradients) {
      // Validation that forgot no_grad() still calls eval().
      const bool validates =
          !it.in_training_mode && roots_trained_in_training_mode_.contains(root.root);
      return validates ? kEval : kTrain;
    }
    if (it.continues && generating_.contains(callee_of(it))) return kDecode;
    if (it.starts_generation) return kPrefill;
    if (is_in_generating_model(it)) return kNoKind;
    const bool is_copy = !it.in_training_mode && trained_types_.contains(root.type);
    if (trained_roots_.contains(root.root) || is_copy) return kEval;
    const bool infers = !it.with_gradients || !it.in_training_mode;
    return callees_.size() == 1 && it.method == 0 && infers ? kEval : kNoKind;
  }

  [[nodiscard]] std::string name_of(const CallClass& it) const {
    std::string name = tree_.path(node_of(it));
    if (name.empty() || roots_.size() > 1)
      name.insert(0, root_of(it).root + (name.empty() ? "" : "."));
    return it.method == 0 ? name : name + "." + calls_.names[it.method];
  }

 private:
  using Callee = std::pair<size_t, NameIndex>;  // A node and a method.

  [[nodiscard]] size_t node_of(const CallClass& it) const {
    const size_t from_end = classes_.data() + classes_.size() - &it;
    return tree_.node_of(static_cast<ContextIndex>(calls_.contexts.size() - from_end));
  }
  [[nodiscard]] Callee callee_of(const CallClass& it) const { return {node_of(it), it.method}; }
  [[nodiscard]] const ModuleNode& root_of(const CallClass& it) const {
    size_t node = node_of(it);
    while (tree_.nodes()[node].parent != kNoNode) node = tree_.nodes()[node].parent;
    return tree_.nodes()[node];
  }

  Process calls_;
  ModuleTree tree_;
  std::span<const CallClass> classes_;
  bool trains_;
  std::set<size_t> auxiliary_;
  std::set<Callee> callees_;
  std::set<std::string> roots_;
  std::set<Callee> generating_;
  std::set<std::string> generating_roots_;
  std::set<std::string> trained_roots_;
  std::set<std::string> roots_trained_in_training_mode_;
  std::set<std::string> trained_types_;
};

}  // namespace

KindIndex kind_named(Process& process, std::string_view name) {
  auto found = std::ranges::find(process.kinds, name);
  if (found == process.kinds.end()) found = process.kinds.emplace(found, name);
  return static_cast<KindIndex>(found - process.kinds.begin());
}

std::vector<Event> assign_kinds(Process& process, std::span<const CallClass> classes, bool trains,
                                std::span<const Context> contexts) {
  std::vector<Event> calls;
  if (classes.empty()) return calls;
  const KindRules rules(process, classes, trains, contexts);
  for (const CallClass& it : classes) {
    Event& call = calls.emplace_back(Event{
        .kind = EventKind::kRootCall, .root_call = {0, it.with_gradients, rules.is_auxiliary(it)}});
    if (call.root_call.is_auxiliary) continue;
    call.id = rules.common_kind(it);
    if (call.id != kNoKind) continue;
    call.id = kind_named(process, rules.name_of(it));
    call.root_call.is_encoder = rules.is_in_generating_model(it);
  }
  return calls;
}

void add_root_call(std::vector<KindTime>& times, const Event& call) {
  auto same = std::ranges::find_if(
      times, [&](const KindTime& it) { return it.thread == call.thread && it.kind == call.id; });
  if (same == times.end()) same = times.insert(same, {call.thread, call.id});
  same->calls += call.root_call.is_auxiliary ? 0 : 1;
  same->ns += call.root_call.lead_ns + call.duration_ns();
}

}  // namespace opscope
