// The shape profile: pass-through nodes that record the types which a graph's tensors really have.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "graph/ir.h"

namespace opscope::graph {

class ShapeProfile {
 public:
  explicit ShapeProfile(int64_t runs) : remaining_runs_(runs) {}

  /// Puts a prim::Profile node before every use of a tensor, in nested blocks too.
  void insert_nodes(Graph& graph);

  /// Any thread may call these two.
  void record(size_t slot, const Type& type);
  /// True once only: for the run that ends profiling.
  bool finish_run() { return remaining_runs_.fetch_sub(1) == 1; }

  /// Removes the nodes, and gives each tensor the merge of the types that its uses saw. One whose
  /// uses never ran keeps the type that it had, and that of a prim::If's result only widens.
  void remove_nodes(Graph& graph) const;

 private:
  void instrument(Graph& graph, Block& block);

  std::atomic<int64_t> remaining_runs_;
  mutable std::mutex mutex_;
  std::vector<std::optional<Type>> seen_;
};

}  // namespace opscope::graph
