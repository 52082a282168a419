// For `opscope.control.cuda_profiler`: every kernel, in the order they started.
#pragma once

#include "analysis/analysis.h"

namespace opscope::analysis {

struct LoggedKernel {
  std::string name;
  uint64_t device = 0;
  uint64_t stream = 0;
  int64_t unix_start_ns = 0;
  int64_t duration_ns = 0;

  void serialize(auto& archive) { archive(name, device, stream, unix_start_ns, duration_ns); }
};

struct KernelLog {
  std::vector<LoggedKernel> kernels;

  void merge(KernelLog&& later) { append(kernels, later.kernels); }
  void serialize(auto& archive) { archive(kernels); }
};

class KernelLogAnalysis : public AnalysisOf<KernelLogAnalysis, KernelLog> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_work(const Event& work) {
    if (work.kind != EventKind::kKernel) return;
    result_.kernels.push_back({name(work.id), work.work.device, work.work.stream,
                               work.start_ns + process().unix_offset_ns, work.duration_ns()});
  }
  void finish(const ModuleTree& /*tree*/) override {}
};

inline std::unique_ptr<Analysis> make_analysis(KernelLog& result, const ReportOptions& options) {
  return std::make_unique<KernelLogAnalysis>(result, options);
}

}  // namespace opscope::analysis
