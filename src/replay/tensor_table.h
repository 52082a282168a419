// Which value each tensor of a trace is. It keeps no tensor's memory alive.
#pragma once

#include "replay/operator_rules.h"
#include "replay/values.h"

namespace opscope::replay {

class TensorTable {
 public:
  /// What is known of one block of memory.
  struct StorageInfo {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;  // Keeps the address from being used again.
    graph::ValueId first;                               // The value that it was first seen as.
    bool is_external = false;
    bool is_written = false;
    InitialContents initial_contents =
        InitialContents::kComputed;  // Until an operator writes or reads it.
    size_t checksum = 0;             // Of default contents.
    std::vector<const c10::TensorImpl*> views = {};
  };

  StorageInfo& bind(const at::Tensor& tensor, graph::ValueId value);

  /// The value that this very tensor was bound to last.
  [[nodiscard]] std::optional<graph::ValueId> find(const at::Tensor& tensor) const;
  /// A value that saw the same memory in the same way. Autograd hands back its saved tensors so.
  [[nodiscard]] std::optional<graph::ValueId> find_alias(const at::Tensor& tensor) const;
  /// For a tensor that `find` knows: whether it still has the memory and layout that it had.
  [[nodiscard]] bool is_unchanged(const at::Tensor& tensor) const;

  StorageInfo* storage_info(const at::Tensor& tensor);
  /// Of the tensor that a value was bound to.
  [[nodiscard]] const c10::StorageImpl* storage_of_value(graph::ValueId value) const;

  /// Call when a new tensor has these contents.
  void set_initial_contents(const at::Tensor& tensor, InitialContents initial_contents);
  /// Call when its contents are read. False if no operator put them there.
  bool has_traced_contents(const at::Tensor& tensor);

 private:
  struct Binding {
    WeakTensor tensor;
    graph::ValueId value;
    TensorMetadata metadata;
    const c10::StorageImpl* storage;
    int64_t offset;

    [[nodiscard]] bool describes(const at::Tensor& other) const;
  };

  std::unordered_map<const c10::TensorImpl*, Binding> bindings_;
  std::unordered_map<const c10::StorageImpl*, StorageInfo> storage_infos_;
  std::unordered_map<graph::ValueId, const c10::StorageImpl*> storages_;
};

}  // namespace opscope::replay
