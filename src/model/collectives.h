// Which ranges are collectives that a CPU runs.
#pragma once

#include <string_view>

namespace opscope {

/// NCCL's ranges on the CPU only enqueue; its kernels stand for them. Sends and receives involve
/// only two ranks.
inline bool is_cpu_collective(std::string_view name) {
  return (name.starts_with("gloo:") || name.starts_with("mpi:") || name.starts_with("ucc:")) &&
         name.find(":send") == name.npos && name.find(":recv") == name.npos;
}

}  // namespace opscope
