// What a kernel's name tells.
#pragma once

#include <string>
#include <string_view>

namespace opscope::analysis {

/// Without return type, namespaces, parameters and all template arguments but a functor's name:
/// "vectorized_elementwise_kernel<CUDAFunctor_add>".
std::string short_kernel_name(std::string_view name);

/// NCCL's or RCCL's.
inline bool is_communication_kernel(std::string_view name) {
  return name.find("nccl") != name.npos || name.find("rccl") != name.npos;
}

}  // namespace opscope::analysis
