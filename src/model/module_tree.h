// Names a process's calling contexts as the user would: by root model and named_modules() path.
// Nothing here recurses or keeps a list of ancestors, so a tree may have any depth.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/process.h"

namespace opscope {

inline constexpr size_t kNoNode = SIZE_MAX;

/// The positions that a node and its descendants take when their tree is listed in preorder.
struct PreorderRange {
  size_t first = 0;
  size_t end = 1;

  [[nodiscard]] bool contains(size_t position) const { return first <= position && position < end; }
};

/// For a forest in which each parent, kNoNode for a root, comes before its children. Siblings keep
/// their order.
std::vector<PreorderRange> preorder_ranges(std::span<const size_t> parents);
/// The nodes of such a forest, in preorder.
std::vector<size_t> preorder(std::span<const size_t> parents);

struct ModuleNode {
  std::string root;     // Its type, and "#2" from the second root of that type on.
  std::string segment;  // "mlp", or "<ReLU>" for a module that its caller never registered.
  std::string type;
  size_t parent = kNoNode;
  size_t path_size = 0;
  ModuleIndex order = 0;  // Among siblings, as they were registered.
  bool called = false;
  bool compiled = false;
  bool shared = false;  // Also called from outside its parent.
};

class ModuleTree {
 public:
  /// Call once the events have streamed. With a `top`, that module is the first root wherever it is
  /// registered, and every module in it has a node, called or not.
  explicit ModuleTree(const Process& process, ModuleIndex top = kNoModule);

  /// Parents come before their children.
  [[nodiscard]] std::span<const ModuleNode> nodes() const { return nodes_; }
  /// kNoNode for kOutside.
  [[nodiscard]] size_t node_of(ContextIndex context) const { return node_of_[context]; }
  /// Empty for a root and for kNoNode.
  [[nodiscard]] std::string path(size_t node) const;
  /// "GPT2Model" for a root, else the path; with several roots, the path behind its root's name.
  /// Empty for kNoNode.
  [[nodiscard]] std::string label(size_t node) const;
  /// The same, but where modules are imported: their own names, such as "Linear_7", are unique.
  [[nodiscard]] std::string short_label(size_t node) const;
  /// False for a method, and for the inner one of a wrapper and what it wraps, which make one call.
  [[nodiscard]] bool is_own_call(ContextIndex context) const;

  /// The nodes whose time includes this context's, but not its caller's.
  [[nodiscard]] std::span<const size_t> entered_by(ContextIndex context) const {
    return std::span(entered_).subspan(entered_ranges_[context].first,
                                       entered_ranges_[context].second);
  }

  /// Turns each context's own amount into each node's amount with all that ran inside it.
  template <class Amount>
  [[nodiscard]] std::vector<Amount> inclusive(std::vector<Amount> by_context) const {
    by_context.resize(node_of_.size());
    std::vector<Amount> by_node(nodes_.size());
    for (auto context = static_cast<ContextIndex>(node_of_.size() - 1); context > 0; --context) {
      for (const size_t node : entered_by(context)) by_node[node] += by_context[context];
      by_context[process_.contexts[context].caller] += by_context[context];
    }
    return by_node;
  }

  /// By context, whether it ran inside `module`: a path, a short label, or "root:path". Without a
  /// module, every context did.
  [[nodiscard]] std::vector<bool> contexts_in(const std::optional<std::string>& module) const;

 private:
  class Builder;

  [[nodiscard]] bool is_named(size_t node, std::string_view name) const;

  const Process& process_;
  std::vector<ModuleNode> nodes_;
  size_t root_count_ = 0;
  std::vector<size_t> node_of_;
  std::vector<size_t> entered_;
  std::vector<std::pair<size_t, size_t>> entered_ranges_;  // By context: an offset and a count.
};

}  // namespace opscope
