// An operator defined as a C++ extension defines it.
#include <ATen/core/Tensor.h>
#include <torch/library.h>

namespace {

at::Tensor scale(const at::Tensor& image, double factor, std::string_view mode,
                 at::IntArrayRef axes) {
  return (mode == "sum" ? image.sum(axes) : image.mean(axes)).mul(factor);
}

}  // namespace

TORCH_LIBRARY(cpp_test, library) {
  library.def("scale(Tensor image, float factor, str mode, int[] axes) -> Tensor");
  library.impl("scale", c10::DispatchKey::CPU, scale);
}
