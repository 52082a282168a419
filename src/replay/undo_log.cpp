#include "replay/undo_log.h"

#include <ATen/Context.h>
#include <ATen/core/LegacyTypeDispatch.h>

namespace opscope::replay {

at::Tensor random_state(at::Device device) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::lock_guard lock(generator.mutex());
  return generator.get_state();
}

void UndoLog::save(const at::Tensor& tensor) {
  if (!tensor.defined()) return;
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  // An alias of its own, as the write may change the tensor's sizes. Nothing can be copied into an
  // expanded dimension, although fill_ may write one.
  at::Tensor alias = tensor.alias();
  for (int64_t d = 0; d < alias.dim(); ++d) {
    if (alias.stride(d) == 0 && alias.size(d) > 1) alias = alias.slice(d, 0, 1);
  }
  tensors_.push_back({alias, alias.clone()});
}

void UndoLog::save_generator(at::Device device) {
  if (std::ranges::count(generators_, device, &SavedGenerator::device) != 0) return;
  generators_.push_back({device, random_state(device)});
}

void UndoLog::roll_back() const {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  for (size_t i = tensors_.size(); i-- > 0;) tensors_[i].tensor.copy_(tensors_[i].contents);
  for (const SavedGenerator& saved : generators_) {
    at::Generator generator = at::globalContext().defaultGenerator(saved.device);
    const std::lock_guard lock(generator.mutex());
    generator.set_state(saved.state);
  }
}

std::pair<UndoLog, UndoLog> UndoLog::current(const Tensors& inputs) const {
  std::pair<UndoLog, UndoLog> now;
  for (const Saved& saved : tensors_) {
    const bool is_input = std::ranges::count(inputs, storage_of(saved.tensor), storage_of) != 0;
    (is_input ? now.first : now.second).save(saved.tensor);
  }
  for (const SavedGenerator& saved : generators_) now.first.save_generator(saved.device);
  return now;
}

}  // namespace opscope::replay
