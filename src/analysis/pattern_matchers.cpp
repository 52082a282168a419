#include "analysis/pattern_matchers.h"

#include "model/settings.h"

namespace opscope::analysis {

CallRole role_of_call(std::string_view name) {
  if (name == kAnomalyScope) return CallRole::kAnomalyStack;
  if (name.starts_with("enumerate(DataLoader)")) return CallRole::kNextBatch;
  if (name == "ToCopyBackward0") return CallRole::kCast;
  if (!name.starts_with("aten::")) return CallRole::kOther;
  name.remove_prefix(6);
  const auto is_any = [name](auto... names) { return ((name == names) || ...); };
  if (is_any("bmm", "baddbmm")) return CallRole::kBatchedProduct;
  if (is_any("mm", "addmm", "convolution", "convolution_backward")) return CallRole::kOtherProduct;
  if (is_any("_softmax", "_softmax_backward_data")) return CallRole::kSoftmax;
  if (is_any("bernoulli_", "native_dropout")) return CallRole::kDropout;
  if (name == "_scaled_dot_product_attention_math") return CallRole::kMathAttention;
  if (name == "copy_") return CallRole::kCopy;
  if (name == "cat") return CallRole::kCat;
  if (name == "isnan") return CallRole::kNanCheck;
  if (name == "_is_any_true") return CallRole::kAnyTrue;
  if (name.starts_with("_foreach_") || name.starts_with("_fused_")) return CallRole::kListCall;
  if (is_any("to", "type_as", "_to_copy")) return CallRole::kCast;
  if (is_any("contiguous", "reshape", "flatten")) return CallRole::kLayoutChange;
  if (name == "clone") return CallRole::kClone;
  if (name == "scaled_dot_product_attention") return CallRole::kAttention;
  return is_any("_native_multi_head_attention", "_transformer_encoder_layer_fwd")
             ? CallRole::kBuiltInTransformer
             : CallRole::kOther;
}

// By the names that cuBLAS, cuDNN and CUTLASS give their kernels.
CallRole role_of_work(std::string_view name) {
  const auto has_any = [name](auto... parts) { return ((name.find(parts) != name.npos) || ...); };
  if (has_any("HtoD (Pageable")) return CallRole::kPageableCopy;
  if (has_any("HtoD", "DtoH", "PtoP")) return CallRole::kOtherTransfer;
  if (has_any("dgemm", "f64f64", "_d884")) return CallRole::kFloat64Kernel;
  if (has_any("f16", "fp16", "__half", "bfloat")) return CallRole::kOther;
  if (has_any("tf32", "tensorop_s1688")) return CallRole::kTf32Kernel;
  return has_any("sgemm", "_scudnn", "f32f32_f32f32", "grad_engine<float",
                 "wgrad_alg0_engine<float")
             ? CallRole::kFloat32Kernel
             : CallRole::kOther;
}

}  // namespace opscope::analysis
