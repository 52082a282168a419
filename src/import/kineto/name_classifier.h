// What a trace's names stand for: modules, backward nodes, parts of a step and lines of source.
#pragma once

#include "import/kineto/event_sorter.h"

namespace opscope::kineto {

enum class NameClass : uint8_t {
  kPlain,
  kNodeRange,  // Autograd's range around a node and its hooks.
  kAccumulate,
  kOptimizerStep,
  kZeroGrad,
  kDataLoader,
  kCompile,
};

struct ClassifiedName {
  NameClass role = NameClass::kPlain;
  NameIndex alias = 0;  // A range's node, or a frame's "file:line"; otherwise the name itself.
  ModuleIndex module = kNoModule;
};

class NameClassifier {
 public:
  /// Also rebuilds the process's modules. A module's parent is the one that first called it.
  explicit NameClassifier(EventSorter& sorter);

  const ClassifiedName& operator[](const CompactEvent& event) const { return by_name_[event.name]; }

  /// Of an operator. Before PyTorch 1.10 a node had no range around it.
  [[nodiscard]] bool is_node(const CompactEvent& event) const {
    const NameClass role = (*this)[event].role;
    return role == NameClass::kNodeRange || role == NameClass::kAccumulate ||
           SequenceNumber::unpack(event.id).forward_thread != 0;
  }
  /// Of an operator that autograd saw.
  [[nodiscard]] bool is_forward(const CompactEvent& event) const {
    return SequenceNumber::unpack(event.id).is_known && !is_node(event);
  }

 private:
  void add_modules(EventSorter& sorter, const EventList& list);

  std::vector<ClassifiedName> by_name_;
};

/// "train.py:12" from "train.py(12): step". Empty if it is no such frame.
std::string source_of(std::string_view frame);

}  // namespace opscope::kineto
