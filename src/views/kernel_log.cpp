// For `opscope.control.cuda_profiler`: every kernel, in the order they started.
#include "views/views.h"

namespace opscope::views {

void show_kernel_log(const Results& results, Report& report) {
  const auto log = results.share<analysis::KernelLog>();
  report.table.columns = {{"name"}, {"device"}, {"stream"}, {"start_ns"}, {"duration_ns"}};
  report.table.all_rows = {
      log->kernels.size(), [log](size_t index) {
        const analysis::LoggedKernel& it = log->kernels[index];
        return List{it.name, it.device, it.stream, it.unix_start_ns, it.duration_ns};
      }};
}

}  // namespace opscope::views
