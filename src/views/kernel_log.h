// For `opscope.control.cuda_profiler`: every kernel, in the order they started.
#pragma once

#include "views/view.h"

namespace opscope::views {

class KernelLog : public View {
 public:
  void begin_process(const Process& process) override { process_ = &process; }

  void on_work(const Event& work) override {
    if (work.kind != EventKind::kKernel) return;
    rows_.push_back({{process_->names[work.id], uint64_t{work.work.device}, work.work.stream,
                      work.start_ns + process_->unix_offset_ns, work.duration_ns()}});
  }

  void finish(const Totals& /*totals*/, Report& report) override {
    report.table.columns = {{"name"}, {"device"}, {"stream"}, {"start_ns"}, {"duration_ns"}};
    report.table.rows = std::move(rows_);
  }

 private:
  const Process* process_ = nullptr;
  std::vector<Row> rows_;
};

}  // namespace opscope::views
