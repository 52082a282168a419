// Which ranges and kernels are collectives, and what their names say.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace opscope {

/// NCCL's ranges on the CPU only enqueue; its kernels stand for them. Sends and receives involve
/// only two ranks.
inline bool is_cpu_collective(std::string_view name) {
  return (name.starts_with("gloo:") || name.starts_with("mpi:") || name.starts_with("ucc:")) &&
         name.find(":send") == name.npos && name.find(":recv") == name.npos;
}

/// NCCL's or RCCL's, or one that a serving stack has in their place.
bool is_communication_kernel(std::string_view name);

/// "all_reduce" for "gloo:allreduce_" or "ncclKernel_AllReduce_RING_LL". "other" if it does not
/// say.
std::string collective_kind(std::string_view name);
inline bool is_point_to_point(std::string_view kind) { return kind == "send" || kind == "recv"; }

/// "float32" for torch's C++ name "Float".
std::string dtype_of_scalar_type(std::string_view name);
/// Zero if it is not known.
int64_t element_size(std::string_view dtype);

/// Reads "0,2". It stops at anything else.
std::vector<uint64_t> parse_ranks(std::string_view text);
/// "0-3, 7".
std::string describe_ranks(std::vector<uint64_t> ranks);

}  // namespace opscope
