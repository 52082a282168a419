#include "replay/view_cache.h"

#include <ATen/EmptyTensor.h>
#include <ATen/record_function.h>

#include <algorithm>
#include <array>

#include "replay/values.h"

namespace opscope::replay {

bool ViewCache::serves(const graph::Node& node) {
  constexpr auto kViews = std::to_array<std::string_view>(
      {"aten::view", "aten::_unsafe_view", "aten::_reshape_alias", "aten::t", "aten::transpose.int",
       "aten::permute", "aten::expand", "aten::unsqueeze", "aten::squeeze", "aten::squeeze.dim",
       "aten::squeeze.dims", "aten::slice.Tensor", "aten::select.int"});
  size_t values = 0;
  for_each_value(node, [&](graph::ValueId) { ++values; });
  return values == 1 && std::ranges::find(kViews, node.op) != kViews.end();
}

bool ViewCache::may_skip_dispatcher() {
  return (c10::impl::tls_local_dispatch_key_set().included_ - c10::default_included_set).empty() &&
         !at::getStepCallbacksUnlessEmpty(at::RecordScope::FUNCTION);
}

void ViewCache::store(const at::Tensor& input, const at::Tensor& view) {
  std::call_once(once_, [&] {
    const bool is_usual = is_plain(input) && (input.is_cpu() || input.is_cuda());
    if (!is_usual || view.key_set() != input.key_set() || !view.is_alias_of(input)) return;
    keys_ = input.key_set();
    input_sizes_ = input.sizes();
    input_strides_ = input.strides();
    sizes_ = view.sizes();
    strides_ = view.strides();
    input_extent_ =
        static_cast<int64_t>(at::detail::computeStorageNbytes(input_sizes_, input_strides_, 1));
    offset_ = view.storage_offset() - input.storage_offset();
    is_stored_ = true;
  });
}

at::Tensor ViewCache::view_of(const at::Tensor& input) const {
  if (!is_stored_ || input.key_set() != keys_ || !input.sizes().equals(input_sizes_) ||
      !input.strides().equals(input_strides_)) {
    return {};
  }
  // Torch raises the error for memory that has been freed under a tensor.
  const int64_t bytes = (input.storage_offset() + input_extent_) * input.element_size();
  if (static_cast<size_t>(bytes) > input.storage().nbytes()) return {};
  at::Tensor view = at::detail::make_tensor<c10::TensorImpl>(
      c10::TensorImpl::VIEW, c10::Storage(input.storage()), keys_, input.dtype());
  view.unsafeGetTensorImpl()->set_sizes_and_strides(sizes_, strides_,
                                                    input.storage_offset() + offset_);
  return view;
}

}  // namespace opscope::replay
