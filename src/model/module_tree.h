// Names a process's calling contexts as the user would: by root model and named_modules() path.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "model/observer.h"

namespace opscope {

class ModuleTree {
 public:
  static constexpr size_t kNone = SIZE_MAX;

  struct Node {
    std::string root;     // Its type, and "#2" from the second root of that type on.
    std::string segment;  // "mlp", or "<ReLU>" for a module that its caller never registered.
    std::string path;
    std::string type;
    size_t parent = kNone;
    ModuleIndex order = 0;  // Among siblings, as they were registered.
    bool called = false;
    bool compiled = false;
    bool shared = false;  // Also called from outside its parent.
  };

  /// Call once the events have streamed. Parents come before their children.
  /// With a `top`, that module is the first root wherever it is registered, and every module in it
  /// has a node, called or not.
  explicit ModuleTree(const Process& process, ModuleIndex top = kNoModule);

  [[nodiscard]] std::span<const Node> nodes() const { return nodes_; }
  /// kNone for kOutside.
  [[nodiscard]] size_t node_of(ContextIndex context) const { return places_[context].node; }
  /// False for a method, and for the inner one of a wrapper and what it wraps, which make one call.
  [[nodiscard]] bool is_own_call(ContextIndex context) const;
  /// The nodes whose time includes this context's own, each once.
  [[nodiscard]] std::vector<size_t> including(ContextIndex context) const;
  /// "GPT2Model" for a root, else the path; with several roots, the path behind its root's name.
  [[nodiscard]] std::string label(size_t node) const;

 private:
  /// A module with its wrappers folded in.
  struct Unwrapped {
    ModuleIndex parent = kNoModule;
    NameIndex attribute = 0;
    ModuleIndex order = 0;
  };

  struct Place {
    size_t node = kNone;
    ModuleIndex root = kNoModule;  // Of the registered tree that the module is in.
    size_t root_node = kNone;
  };

  void unwrap();
  [[nodiscard]] std::vector<ModuleIndex> lineage(ModuleIndex module) const;
  void place(ContextIndex context);
  size_t root_node_for(ContextIndex context, ModuleIndex root, bool is_root_itself);
  size_t descend(size_t root_node, std::span<const ModuleIndex> line);
  size_t add_root(ModuleIndex root);
  size_t child(size_t parent, const std::string& segment, ModuleIndex module);
  [[nodiscard]] bool is_above(size_t ancestor, size_t node) const;

  const Process& process_;
  ModuleIndex top_ = kNoModule;
  std::vector<ModuleIndex> inner_;  // By module: what it wraps in the end, or itself.
  std::vector<Unwrapped> unwrapped_;
  std::vector<Place> places_;  // By context.
  std::vector<Node> nodes_;
  std::map<ModuleIndex, size_t> roots_;
  std::map<std::string, size_t> roots_by_type_;
  std::map<std::tuple<size_t, std::string, NameIndex>, size_t> children_;
};

}  // namespace opscope
