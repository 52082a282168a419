// What the views of device work share: how a kernel is named and classed, and its time counted.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "views/view.h"

namespace opscope::views {

/// Without return type, namespaces, parameters and all template arguments but a functor's name:
/// "vectorized_elementwise_kernel<CUDAFunctor_add>".
std::string short_kernel_name(std::string_view name);

/// Tells a process's NCCL and RCCL kernels from its other work, and reads each name only once.
class CommunicationKernels {
 public:
  explicit CommunicationKernels(const Process& process) : process_(&process) {}
  bool contains(const Event& work);

 private:
  const Process* process_;
  std::vector<std::optional<bool>> by_name_;
};

/// The length of a union of intervals that arrive in the order of their starts.
struct BusyTime {
  int64_t total_ns = 0;
  int64_t until_ns = INT64_MIN;

  /// Returns how much of it no earlier one covers.
  int64_t add(int64_t start_ns, int64_t end_ns) {
    const int64_t from_ns = std::max(start_ns, until_ns);
    until_ns = std::max(from_ns, end_ns);
    total_ns += until_ns - from_ns;
    return until_ns - from_ns;
  }
};

/// Why a view of device work has no rows.
std::string no_device_work(const Totals& totals);

}  // namespace opscope::views
