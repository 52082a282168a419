#include "model/module_tree.h"

#include <algorithm>

namespace opscope {
namespace {

// Deeper than any model. Ends the cycles that a damaged file could hold.
constexpr size_t kMaxDepth = 256;

}  // namespace

ModuleTree::ModuleTree(const Process& process, ModuleIndex top)
    : process_(process), places_(process.contexts.size()) {
  unwrap();
  if (top != kNoModule && top < inner_.size()) {
    top_ = inner_[top];
    unwrapped_[top_].parent = kNoModule;
    for (const ModuleIndex module : inner_) {
      const std::vector<ModuleIndex> line = lineage(module);
      if (line.front() == top_) descend(add_root(top_), line);
    }
  }
  const auto contexts = static_cast<ContextIndex>(process.contexts.size());
  for (ContextIndex context = 1; context < contexts; ++context) {
    const Context& call = process.contexts[context];
    if (call.caller == kOutside) add_root(lineage(inner_[call.module]).front());
  }
  for (ContextIndex context = 1; context < contexts; ++context) place(context);
}

void ModuleTree::unwrap() {
  const std::vector<Module>& modules = process_.modules;
  for (ModuleIndex module = 0; module < modules.size(); ++module) {
    ModuleIndex inner = module;
    for (size_t hops = 0; hops < kMaxDepth && modules[inner].wraps != kNoModule; ++hops) {
      inner = modules[inner].wraps;
    }
    inner_.push_back(inner);
  }
  unwrapped_.resize(modules.size());
  for (ModuleIndex module = 1; module < modules.size(); ++module) {
    Unwrapped& entry = unwrapped_[inner_[module]];
    const ModuleIndex parent = inner_[modules[module].parent];
    if (entry.parent == kNoModule && parent != inner_[module]) {
      entry = {parent, modules[module].attribute, module};
    }
  }
}

// From the root down to the module.
std::vector<ModuleIndex> ModuleTree::lineage(ModuleIndex module) const {
  std::vector<ModuleIndex> line = {module};
  while (line.size() < kMaxDepth && unwrapped_[line.back()].parent != kNoModule) {
    line.push_back(unwrapped_[line.back()].parent);
  }
  std::reverse(line.begin(), line.end());
  return line;
}

size_t ModuleTree::add_root(ModuleIndex root) {
  const auto [found, is_new] = roots_.try_emplace(root, nodes_.size());
  if (is_new) {
    Node& node = nodes_.emplace_back();
    node.type = process_.names[process_.modules[root].type];
    const size_t ordinal = ++roots_by_type_[node.type];
    node.root = ordinal == 1 ? node.type : node.type + "#" + std::to_string(ordinal);
    node.order = static_cast<ModuleIndex>(roots_.size());
  }
  return found->second;
}

size_t ModuleTree::child(size_t parent, const std::string& segment, ModuleIndex module) {
  const NameIndex type = process_.modules[module].type;
  const auto [found, is_new] = children_.try_emplace({parent, segment, type}, nodes_.size());
  if (is_new) {
    const Node& above = nodes_[parent];
    Node node{
        above.root,           segment, above.path.empty() ? segment : above.path + "." + segment,
        process_.names[type], parent,  unwrapped_[module].order};
    nodes_.push_back(std::move(node));
  }
  return found->second;
}

size_t ModuleTree::root_node_for(ContextIndex context, ModuleIndex root, bool is_root_itself) {
  const ContextIndex caller = process_.contexts[context].caller;
  if (caller == kOutside || root == top_) return add_root(root);
  for (ContextIndex above = caller; above != kOutside; above = process_.contexts[above].caller) {
    if (places_[above].root == root) return places_[above].root_node;
  }
  // A part of another model, which has its own rows.
  if (!is_root_itself && roots_.contains(root)) return roots_.at(root);
  // Made on the fly or kept in a plain list. It goes under its caller, so that the rows add up.
  return child(places_[caller].node, "<" + process_.names[process_.modules[root].type] + ">", root);
}

size_t ModuleTree::descend(size_t root_node, std::span<const ModuleIndex> line) {
  size_t node = root_node;
  for (const ModuleIndex module : line.subspan(1)) {
    node = child(node, process_.names[unwrapped_[module].attribute], module);
  }
  return node;
}

void ModuleTree::place(ContextIndex context) {
  const Context& call = process_.contexts[context];
  const std::vector<ModuleIndex> line = lineage(inner_[call.module]);
  if (call.caller != kOutside && nodes_[node_of(call.caller)].compiled &&
      process_.names[process_.modules[line.front()].type] == "GraphModule") {
    places_[context] = places_[call.caller];  // The compiler's own stand-in for its caller.
    return;
  }
  const size_t root_node = root_node_for(context, line.front(), line.size() == 1);
  const size_t node = descend(root_node, line);
  places_[context] = {node, line.front(), root_node};
  nodes_[node].called = true;
  nodes_[node].compiled |= process_.modules[call.module].compiled;
  nodes_[node].shared |=
      call.caller != kOutside && line.size() > 1 && !is_above(node_of(call.caller), node);
}

// A node counts as above itself.
bool ModuleTree::is_above(size_t ancestor, size_t node) const {
  while (node != kNone && node != ancestor) node = nodes_[node].parent;
  return node != kNone;
}

bool ModuleTree::is_own_call(ContextIndex context) const {
  const Context& call = process_.contexts[context];
  const bool is_wrapped =
      node_of(call.caller) == node_of(context) && process_.contexts[call.caller].method == 0;
  return call.method == 0 && !is_wrapped;
}

std::vector<size_t> ModuleTree::including(ContextIndex context) const {
  std::vector<size_t> found;
  for (; context != kOutside; context = process_.contexts[context].caller) {
    // Every running module includes it, and so does all that lies between one and its caller:
    // containers, and parents that were passed over. A shared module's own parent does not.
    const size_t caller = node_of(process_.contexts[context].caller);
    const bool from_above = caller == kNone || is_above(caller, node_of(context));
    size_t node = node_of(context);
    do {
      found.push_back(node);
      node = node == caller ? kNone : nodes_[node].parent;
    } while (node != kNone &&
             (from_above || (!nodes_[node].called && nodes_[node].parent != kNone)));
  }
  std::sort(found.begin(), found.end());
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

std::string ModuleTree::label(size_t node) const {
  const Node& named = nodes_[node];
  if (named.path.empty()) return named.root;
  return roots_.size() == 1 ? named.path : named.root + ":" + named.path;
}

}  // namespace opscope
