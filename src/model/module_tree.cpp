#include "model/module_tree.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace opscope {
namespace {

/// For each module, the last one on the way that `next` leads. Cuts the cycles that a damaged file
/// could hold.
std::vector<ModuleIndex> chain_ends(std::vector<ModuleIndex>& next) {
  constexpr ModuleIndex kUnseen = UINT32_MAX;
  constexpr ModuleIndex kOnChain = UINT32_MAX - 1;
  std::vector<ModuleIndex> ends(next.size(), kUnseen);
  std::vector<ModuleIndex> chain;
  for (ModuleIndex start = 0; start < next.size(); ++start) {
    ModuleIndex module = start;
    while (ends[module] == kUnseen) {
      ends[module] = kOnChain;
      chain.push_back(module);
      if (ends[next[module]] == kOnChain) next[module] = kNoModule;
      if (next[module] != kNoModule) module = next[module];
    }
    const ModuleIndex end = ends[module] == kOnChain ? module : ends[module];
    for (const ModuleIndex passed : chain) ends[passed] = end;
    chain.clear();
  }
  return ends;
}

}  // namespace

std::vector<PreorderRange> preorder_ranges(std::span<const size_t> parents) {
  std::vector<PreorderRange> ranges(parents.size());  // Each `end` is a size until it is placed.
  for (size_t node = parents.size(); node-- > 0;) {
    if (parents[node] != kNoNode) ranges[parents[node]].end += ranges[node].end;
  }
  std::vector<size_t> next_child(parents.size());
  for (size_t node = 0, next_root = 0; node < parents.size(); ++node) {
    size_t& next = parents[node] == kNoNode ? next_root : next_child[parents[node]];
    ranges[node] = {next, next + ranges[node].end};
    next = ranges[node].end;
    next_child[node] = ranges[node].first + 1;
  }
  return ranges;
}

std::vector<size_t> preorder(std::span<const size_t> parents) {
  std::vector<size_t> order(parents.size());
  for (size_t node = 0; const PreorderRange& range : preorder_ranges(parents)) {
    order[range.first] = node++;
  }
  return order;
}

class ModuleTree::Builder {
 public:
  Builder(ModuleTree& tree, ModuleIndex top)
      : tree_(tree), nodes_(tree.nodes_), process_(tree.process_) {
    unwrap(top);
    for (const Context& context : process_.contexts) callers_.push_back(context.caller);
    callers_[kOutside] = kNoNode;
    context_ranges_ = preorder_ranges(callers_);
  }

  void build() {
    for (const ModuleIndex module : inner_) {
      if (top_ != kNoModule && root_of_[module] == top_) descend(add_root(top_), module);
    }
    for (const Context& call : std::span(process_.contexts).subspan(1)) {
      if (call.caller == kOutside) add_root(root_of_[inner_[call.module]]);
    }
    for (ContextIndex context = 1; context < callers_.size(); ++context) place(context);
    find_entered_nodes();
  }

 private:
  /// Folds each wrapper into the module that it wraps.
  void unwrap(ModuleIndex top) {
    const std::vector<Module>& modules = process_.modules;
    std::vector<ModuleIndex> wrapped(modules.size());
    std::ranges::transform(modules, wrapped.begin(), &Module::wraps);
    inner_ = chain_ends(wrapped);
    parent_of_.resize(modules.size());
    registered_as_.resize(modules.size());
    for (ModuleIndex module = 1; module < modules.size(); ++module) {
      const ModuleIndex inner = inner_[module];
      const ModuleIndex parent = inner_[modules[module].parent];
      if (parent_of_[inner] != kNoModule || parent == inner) continue;
      parent_of_[inner] = parent;
      registered_as_[inner] = module;
    }
    if (top < modules.size()) top_ = inner_[top];
    parent_of_[top_] = kNoModule;
    root_of_ = chain_ends(parent_of_);
  }

  [[nodiscard]] const std::string& type_of(ModuleIndex module) const {
    return process_.names[process_.modules[module].type];
  }

  size_t add_root(ModuleIndex root) {
    const auto [found, is_new] = roots_.try_emplace(root, nodes_.size());
    if (is_new) {
      ModuleNode& node = nodes_.emplace_back();
      node.type = type_of(root);
      const size_t ordinal = ++roots_by_type_[node.type];
      node.root = ordinal == 1 ? node.type : node.type + "#" + std::to_string(ordinal);
      node.order = static_cast<ModuleIndex>(++tree_.root_count_);
    }
    return found->second;
  }

  size_t add_child(size_t parent, const std::string& segment, ModuleIndex module) {
    const auto [found, is_new] =
        children_.try_emplace({parent, segment, process_.modules[module].type}, nodes_.size());
    if (is_new) {
      const size_t above = nodes_[parent].path_size;
      nodes_.push_back({nodes_[parent].root, segment, type_of(module), parent,
                        above + (above != 0 ? 1 : 0) + segment.size(), registered_as_[module]});
    }
    return found->second;
  }

  /// The node of `module`, given that of the root of the tree that it is registered in.
  size_t descend(size_t root_node, ModuleIndex module) {
    std::vector<ModuleIndex> unplaced;
    for (; parent_of_[module] != kNoModule && !placed_.contains({root_node, module});
         module = parent_of_[module]) {
      unplaced.push_back(module);
    }
    size_t node = parent_of_[module] == kNoModule ? root_node : placed_[{root_node, module}];
    for (auto below = unplaced.rbegin(); below != unplaced.rend(); ++below) {
      const NameIndex attribute = process_.modules[registered_as_[*below]].attribute;
      node = placed_[{root_node, *below}] = add_child(node, process_.names[attribute], *below);
    }
    return node;
  }

  size_t root_node_for(ContextIndex context, ModuleIndex module) {
    const ModuleIndex root = root_of_[module];
    const PreorderRange range = context_ranges_[context];
    const auto open = root_calls_.upper_bound({root, range.first});
    if (open != root_calls_.end() && open->first.first == root &&
        open->second.first < range.first) {
      return open->second.second;
    }
    size_t node = kNoNode;
    if (callers_[context] == kOutside || root == top_ ||
        (module != root && roots_.contains(root))) {
      node = add_root(root);  // The last case is a part of another model, which has its own rows.
    } else {
      // Made on the fly or kept in a plain list. It goes under its caller, so that the rows add up.
      node = add_child(tree_.node_of_[callers_[context]], "<" + type_of(root) + ">", root);
    }
    root_calls_[{root, range.end}] = {range.first, node};
    return node;
  }

  void place(ContextIndex context) {
    const Context& call = process_.contexts[context];
    const ModuleIndex module = inner_[call.module];
    size_t& node = tree_.node_of_[context] = tree_.node_of_[call.caller];
    // The compiler calls a GraphModule of its own in place of the caller's forward.
    if (node != kNoNode && nodes_[node].compiled && type_of(root_of_[module]) == "GraphModule") {
      return;
    }
    node = descend(root_node_for(context, module), module);
    nodes_[node].called = true;
    nodes_[node].compiled |= process_.modules[call.module].compiled;
  }

  // Every running module includes a context's time, and so does all that lies between one and its
  // caller: containers, and parents that were passed over. A shared module's own parent does not.
  void find_entered_nodes() {
    std::vector<size_t> parents(nodes_.size());
    std::ranges::transform(nodes_, parents.begin(), &ModuleNode::parent);
    const std::vector<PreorderRange> node_ranges = preorder_ranges(parents);
    std::vector<size_t> entered_until(nodes_.size());  // A position among the contexts.
    for (const size_t context : preorder(callers_)) {
      if (context == kOutside) continue;
      const size_t caller = tree_.node_of_[callers_[context]];
      size_t node = tree_.node_of_[context];
      const bool from_above =
          caller == kNoNode || node_ranges[caller].contains(node_ranges[node].first);
      nodes_[node].shared |=
          !from_above && parent_of_[inner_[process_.contexts[context].module]] != kNoModule;
      const size_t offset = tree_.entered_.size();
      do {
        if (entered_until[node] <= context_ranges_[context].first) {
          entered_until[node] = context_ranges_[context].end;
          tree_.entered_.push_back(node);
        }
        node = node == caller ? kNoNode : parents[node];
      } while (node != kNoNode &&
               (from_above || (!nodes_[node].called && parents[node] != kNoNode)));
      tree_.entered_ranges_[context] = {offset, tree_.entered_.size() - offset};
    }
  }

  ModuleTree& tree_;
  std::vector<ModuleNode>& nodes_;
  const Process& process_;
  ModuleIndex top_ = kNoModule;
  // By module. All but the first are of unwrapped modules.
  std::vector<ModuleIndex> inner_;  // What it wraps in the end, or itself.
  std::vector<ModuleIndex> parent_of_;
  std::vector<ModuleIndex> root_of_;
  std::vector<ModuleIndex> registered_as_;  // Itself, or the wrapper that its parent holds.
  // By context.
  std::vector<size_t> callers_;
  std::vector<PreorderRange> context_ranges_;

  std::map<ModuleIndex, size_t> roots_;
  std::map<std::string, size_t> roots_by_type_;
  std::map<std::tuple<size_t, std::string, NameIndex>, size_t> children_;
  std::map<std::pair<size_t, ModuleIndex>, size_t> placed_;  // By the node of the module's root.
  /// The outermost calls into each registered tree, which place the calls inside them too. From the
  /// tree's root and the end of the call's range, to the start of that range and the root's node.
  std::map<std::pair<ModuleIndex, size_t>, std::pair<size_t, size_t>> root_calls_;
};

ModuleTree::ModuleTree(const Process& process, ModuleIndex top)
    : process_(process),
      node_of_(process.contexts.size(), kNoNode),
      entered_ranges_(process.contexts.size()) {
  Builder(*this, top).build();
}

std::string ModuleTree::path(size_t node) const {
  std::string path(node == kNoNode ? 0 : nodes_[node].path_size, '.');
  for (; node != kNoNode; node = nodes_[node].parent) {
    const std::string& segment = nodes_[node].segment;
    path.replace(nodes_[node].path_size - segment.size(), segment.size(), segment);
  }
  return path;
}

std::string ModuleTree::label(size_t node) const {
  if (node == kNoNode) return "";
  if (nodes_[node].path_size == 0) return nodes_[node].root;
  return root_count_ == 1 ? path(node) : nodes_[node].root + ":" + path(node);
}

bool ModuleTree::is_own_call(ContextIndex context) const {
  const Context& call = process_.contexts[context];
  const bool is_wrapped =
      node_of(call.caller) == node_of(context) && process_.contexts[call.caller].method == 0;
  return call.method == 0 && !is_wrapped;
}

std::string ModuleTree::short_label(size_t node) const {
  const bool is_short = process_.is_imported && node != kNoNode && nodes_[node].parent != kNoNode;
  return is_short ? nodes_[node].segment : label(node);
}

bool ModuleTree::is_named(size_t node, std::string_view name) const {
  if (process_.is_imported && nodes_[node].path_size != 0 && name == nodes_[node].segment)
    return true;
  const std::string& root = nodes_[node].root;
  const size_t size = nodes_[node].path_size;
  if (name.size() == size) return name == path(node);
  if (name.size() == root.size() + 1 + size) return name == root + ":" + path(node);
  return size == 0 && name == root;
}

std::vector<bool> ModuleTree::contexts_in(const std::optional<std::string>& module) const {
  std::vector<bool> inside(node_of_.size(), !module);
  for (ContextIndex context = 1; module && context < inside.size(); ++context) {
    inside[context] = inside[process_.contexts[context].caller];
    for (const size_t node : entered_by(context)) {
      if (is_named(node, *module)) inside[context] = true;
    }
  }
  return inside;
}

}  // namespace opscope
