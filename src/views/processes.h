// Which processes were recorded, and how did each end?
#pragma once

#include "views/view.h"

namespace opscope::views {

class ProcessesView : public View {
 public:
  explicit ProcessesView(const Query& /*query*/) {}

  void begin_process(const events::Process& process) override;
  void on_span(const events::Span& span) override;
  void on_step(const events::Step& step) override;
  void end_process(const events::Process& process) override;
  void finish(const Totals& totals, Report& report) override;

 private:
  std::vector<Row> rows_;
  uint64_t calls_ = 0;
  uint64_t steps_ = 0;
};

}  // namespace opscope::views
