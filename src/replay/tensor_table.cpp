#include "replay/tensor_table.h"

namespace opscope::replay {
namespace {

size_t checksum_of(const at::Tensor& tensor) {
  if (!tensor.is_cpu()) return 0;
  const c10::Storage& storage = tensor.storage();
  return std::hash<std::string_view>()(
      {static_cast<const char*>(storage.data()), storage.nbytes()});
}

}  // namespace

bool TensorTable::Binding::describes(const at::Tensor& other) const {
  return storage == storage_of(other) && offset == other.storage_offset() &&
         metadata.matches_data(other);
}

TensorTable::StorageInfo& TensorTable::bind(const at::Tensor& tensor, graph::ValueId value) {
  const c10::StorageImpl* storage = storage_of(tensor);
  bindings_.insert_or_assign(tensor.unsafeGetTensorImpl(),
                             Binding{weak_reference_to(tensor), value, TensorMetadata(tensor),
                                     storage, tensor.storage_offset()});
  storages_[value] = storage;
  StorageInfo& memory =
      storage_infos_.emplace(storage, StorageInfo{tensor.storage().getWeakStorageImpl(), value})
          .first->second;
  memory.views.push_back(tensor.unsafeGetTensorImpl());
  return memory;
}

std::optional<graph::ValueId> TensorTable::find(const at::Tensor& tensor) const {
  const auto found = bindings_.find(tensor.unsafeGetTensorImpl());
  return found == bindings_.end() ? std::nullopt : std::optional(found->second.value);
}

std::optional<graph::ValueId> TensorTable::find_alias(const at::Tensor& tensor) const {
  const auto memory = storage_infos_.find(storage_of(tensor));
  if (memory == storage_infos_.end()) return std::nullopt;
  for (const c10::TensorImpl* view : memory->second.views) {
    const Binding& binding = bindings_.at(view);
    if (binding.describes(tensor)) return binding.value;
  }
  return std::nullopt;
}

bool TensorTable::is_unchanged(const at::Tensor& tensor) const {
  return bindings_.at(tensor.unsafeGetTensorImpl()).describes(tensor);
}

TensorTable::StorageInfo* TensorTable::storage_info(const at::Tensor& tensor) {
  const auto found = storage_infos_.find(storage_of(tensor));
  return found == storage_infos_.end() ? nullptr : &found->second;
}

const c10::StorageImpl* TensorTable::storage_of_value(graph::ValueId value) const {
  const auto found = storages_.find(value);
  return found == storages_.end() ? nullptr : found->second;
}

void TensorTable::set_initial_contents(const at::Tensor& tensor, InitialContents initial_contents) {
  StorageInfo& memory = *storage_info(tensor);
  memory.initial_contents = initial_contents;
  if (initial_contents == InitialContents::kDefault) memory.checksum = checksum_of(tensor);
}

bool TensorTable::has_traced_contents(const at::Tensor& tensor) {
  StorageInfo* memory = storage_info(tensor);
  if (memory == nullptr || tensor.numel() == 0) return true;
  const InitialContents initial_contents =
      std::exchange(memory->initial_contents, InitialContents::kComputed);
  return initial_contents == InitialContents::kComputed ||
         (initial_contents == InitialContents::kDefault && memory->checksum == checksum_of(tensor));
}

}  // namespace opscope::replay
