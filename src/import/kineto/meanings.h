// What a timeline's names stand for: modules, backward nodes, parts of a step and lines of source.
#pragma once

#include "import/kineto/timeline.h"

namespace opscope::kineto {

enum class Role : uint8_t {
  kPlain,
  kNodeRange,  // Autograd's range around a node and its hooks.
  kAccumulate,
  kOptimizerStep,
  kZeroGrad,
  kDataLoader,
  kCompile,
};

struct Meaning {
  Role role = Role::kPlain;
  NameIndex alias = 0;  // A range's node, or a frame's "file:line"; otherwise the name itself.
  ModuleIndex module = kNoModule;
};

class Meanings {
 public:
  /// Also rebuilds the process's modules. A module's parent is the one that first called it.
  explicit Meanings(Timeline& timeline);

  const Meaning& operator[](const CompactEvent& event) const { return by_name_[event.name]; }

  /// Of an operator. Before PyTorch 1.10 a node had no range around it.
  [[nodiscard]] bool is_node(const CompactEvent& event) const {
    const Role role = (*this)[event].role;
    return role == Role::kNodeRange || role == Role::kAccumulate ||
           Sequence::unpack(event.id).forward_thread != 0;
  }
  /// Of an operator that autograd saw.
  [[nodiscard]] bool is_forward(const CompactEvent& event) const {
    return Sequence::unpack(event.id).is_known && !is_node(event);
  }

 private:
  void add_modules(Timeline& timeline, const Lane& lane);

  std::vector<Meaning> by_name_;
};

/// "train.py:12" from "train.py(12): step". Empty if it is no such frame.
std::string source_of(std::string_view frame);

}  // namespace opscope::kineto
