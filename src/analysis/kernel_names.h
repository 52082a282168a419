// What a kernel's name tells.
#pragma once

#include <string>
#include <string_view>

#include "model/collectives.h"
#include "model/event.h"

namespace opscope::analysis {

/// Without return type, namespaces, parameters and all template arguments but a functor's name:
/// "vectorized_elementwise_kernel<CUDAFunctor_add>".
std::string short_kernel_name(std::string_view name);

/// What the work does, as far as its name says: "matrix product", "attention", or else "other".
std::string_view kernel_category(EventKind kind, std::string_view name);

/// The operators that Inductor has named a kernel after, as "add_mul" in
/// "triton_poi_fused_add_mul_3". Empty for any other name.
std::string_view fused_operators(std::string_view name);

}  // namespace opscope::analysis
