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
         layout.matches_data(other);
}

TensorTable::Memory& TensorTable::bind(const at::Tensor& tensor, graph::ValueId value) {
  const c10::StorageImpl* storage = storage_of(tensor);
  bindings_.insert_or_assign(
      tensor.unsafeGetTensorImpl(),
      Binding{weaken(tensor), value, Layout(tensor), storage, tensor.storage_offset()});
  storages_[value] = storage;
  Memory& memory = memories_.emplace(storage, Memory{tensor.storage().getWeakStorageImpl(), value})
                       .first->second;
  memory.views.push_back(tensor.unsafeGetTensorImpl());
  return memory;
}

std::optional<graph::ValueId> TensorTable::find(const at::Tensor& tensor) const {
  const auto found = bindings_.find(tensor.unsafeGetTensorImpl());
  return found == bindings_.end() ? std::nullopt : std::optional(found->second.value);
}

std::optional<graph::ValueId> TensorTable::find_alias(const at::Tensor& tensor) const {
  const auto memory = memories_.find(storage_of(tensor));
  if (memory == memories_.end()) return std::nullopt;
  for (const c10::TensorImpl* view : memory->second.views) {
    const Binding& binding = bindings_.at(view);
    if (binding.describes(tensor)) return binding.value;
  }
  return std::nullopt;
}

bool TensorTable::is_unchanged(const at::Tensor& tensor) const {
  return bindings_.at(tensor.unsafeGetTensorImpl()).describes(tensor);
}

TensorTable::Memory* TensorTable::memory_of(const at::Tensor& tensor) {
  const auto found = memories_.find(storage_of(tensor));
  return found == memories_.end() ? nullptr : &found->second;
}

const c10::StorageImpl* TensorTable::storage_of_value(graph::ValueId value) const {
  const auto found = storages_.find(value);
  return found == storages_.end() ? nullptr : found->second;
}

void TensorTable::watch_filling(const at::Tensor& tensor, Filling filling) {
  Memory& memory = *memory_of(tensor);
  memory.filling = filling;
  if (filling == Filling::kDefault) memory.checksum = checksum_of(tensor);
}

bool TensorTable::accounts_for_contents(const at::Tensor& tensor) {
  Memory* memory = memory_of(tensor);
  if (memory == nullptr || tensor.numel() == 0) return true;
  const Filling filling = std::exchange(memory->filling, Filling::kComputed);
  return filling == Filling::kComputed ||
         (filling == Filling::kDefault && memory->checksum == checksum_of(tensor));
}

}  // namespace opscope::replay
