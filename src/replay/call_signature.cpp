#include "replay/call_signature.h"

#include <ATen/Context.h>
#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/SavedTensorHooks.h>
#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/anomaly_mode.h>
#include <torch/csrc/autograd/graph_task.h>

namespace opscope::replay {

void CallSignature::add_tensor(const at::Tensor& tensor) {
  // Which earlier argument is the same tensor, and which first has the same memory.
  uint32_t sharing = 0;
  for (uint32_t i = 0; i < tensors_.size(); ++i) {
    if (tensors_[i].is_same(tensor)) {
      add('=');
      return add(i);
    }
    if (sharing == 0 && storage_of(tensors_[i]) == storage_of(tensor)) sharing = i + 1;
  }
  add('T');
  add(sharing);
  add(tensor.key_set().raw_repr());
  add(tensor.scalar_type());
  add(tensor.device().index());
  add(tensor.requires_grad());
  add(tensor.dim());
  tensors_.push_back(tensor);
}

void CallSignature::finish() {
  const c10::DispatchKeySet excluded = c10::impl::tls_local_dispatch_key_set().excluded_;
  add(excluded.raw_repr());
  add(at::GradMode::is_enabled());
  add(c10::InferenceMode::is_enabled());
  add(c10::get_default_dtype_as_scalartype());
  for (const at::DeviceType device : {at::kCPU, at::kCUDA, at::kXPU, at::kMPS}) {
    if (at::autocast::is_autocast_enabled(device)) add(at::autocast::get_autocast_dtype(device));
  }
  // Composite operators choose what to call by these.
  const at::Context& context = at::globalContext();
  add(std::array{context.userEnabledFlashSDP(), context.userEnabledMemEfficientSDP(),
                 context.userEnabledMathSDP(), context.userEnabledCuDNNSDP(),
                 context.userEnabledMkldnn(), context.userEnabledCuDNN(),
                 context.deterministicAlgorithms()});
  length_without_sizes_ = key_.size();
  for (const at::Tensor& tensor : tensors_) {
    for (const at::IntArrayRef numbers : {tensor.sizes(), tensor.strides()}) {
      add_bytes({reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int64_t)});
    }
  }
}

const char* untraceable_mode() {
  if (!(c10::impl::tls_local_dispatch_key_set().included_ - c10::default_included_set).empty()) {
    return "a dispatch mode, a torch.func transform or another tracer is active";
  }
  if (at::impl::torch_function_mode_enabled()) {
    return "a torch function mode is active, as under torch.set_default_device()";
  }
  if (!at::GradMode::is_enabled()) return nullptr;
  if (at::SavedTensorDefaultHooks::get_hooks()) {
    return "saved-tensor hooks are active, as under activation checkpointing";
  }
  if (torch::autograd::AnomalyMode::is_enabled()) return "anomaly detection is on";
  // Autograd's nodes would skip the gradients that the running backward does not ask for.
  const auto* wanted = torch::autograd::get_current_graph_task_exec_info();
  return wanted != nullptr && !wanted->empty() ? "it is called inside autograd.grad()" : nullptr;
}

}  // namespace opscope::replay
