// What should I do first? A few findings, the largest first, then the top of the other views.
#pragma once

#include "views/modules.h"
#include "views/ops.h"
#include "views/view.h"

namespace opscope::views {

class SummaryView : public View {
 public:
  explicit SummaryView(const Query& query);

  void begin_process(const events::Process& process) override { parts_.begin_process(process); }
  void on_span(const events::Span& span) override { parts_.on_span(span); }
  void on_slice(const events::Slice& slice) override { parts_.on_slice(slice); }
  void on_step(const events::Step& step) override { parts_.on_step(step); }
  void end_process(const events::Process& process) override { parts_.end_process(process); }
  void finish(const Totals& totals, Report& report) override;

 private:
  ModulesView modules_;
  OpsView ops_;
  events::Broadcast parts_;
};

}  // namespace opscope::views
