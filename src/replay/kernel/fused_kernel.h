// Runs a fusion group: a small program, interpreted over tiles that fit the first-level cache.
// No graph needs compiling, and each element is read from memory and written to it once.
#pragma once

#include <vector>

#include "graph/elementwise.h"

namespace opscope::replay {

class FusedKernel {
 public:
  /// `body` is the block of a prim::FusionGroup. The kernel gives the bits that torch's own would,
  /// since later operators can magnify any difference. Only if there are none, which `is_final`
  /// says, does it take a quicker tanh for a large tensor.
  FusedKernel(const graph::Graph& graph, const graph::Block& body, bool is_final);

  /// Computes the elements from `begin` to `end`, counted in the order of the outputs' memory.
  /// `data` has the address of each parameter and then of each result, which have the block's
  /// types. Any thread may call it.
  void run(void* const* data, int64_t begin, int64_t end) const;

 private:
  // A slot is the address of a tile: a parameter's, a result's, or one in scratch memory.
  struct TileOp {
    graph::Elementwise::Op function;
    std::array<uint32_t, 3> operands;
    uint32_t target;
    double k;
  };
  /// A parameter whose layout is not the outputs', and which is copied into a slot.
  struct Gather {
    uint32_t parameter;
    uint32_t target;
    graph::Dimensions sizes;  // Innermost first.
    graph::Dimensions strides;
  };
  struct Fill {
    uint32_t target;
    double number;
  };

  template <class T>
  void run_as(void* const* data, int64_t begin, int64_t end) const;

  bool is_double_;
  bool may_approximate_;
  uint32_t tensor_count_;
  uint32_t slot_count_;
  std::vector<uint32_t> contiguous_slots_;  // The slots that are tensors in the outputs' layout.
  std::vector<Gather> gathers_;
  std::vector<Fill> fills_;
  std::vector<TileOp> ops_;
};

}  // namespace opscope::replay
