// Which operator, backward node or scope took the time?
#pragma once

#include <unordered_map>

#include "views/module_filter.h"
#include "views/view.h"

namespace opscope::views {

struct CallTimes {
  uint64_t calls = 0;
  int64_t total_ns = 0;
  int64_t self_ns = 0;
  int64_t min_ns = INT64_MAX;
  int64_t max_ns = 0;
  int64_t first_end_ns = INT64_MAX;
  events::SpanKind kind = events::SpanKind::kOperator;

  void add(const events::Span& span);
  void add(const CallTimes& other);
};

class OpsView : public View {
 public:
  explicit OpsView(const Query& query) : filter_(query.module) {}

  void begin_process(const events::Process& process) override;
  void on_span(const events::Span& span) override;
  void end_process(const events::Process& process) override;
  void finish(const Totals& totals, Report& report) override;

 private:
  ModuleFilter filter_;
  std::map<std::string, CallTimes> by_name_;
  // Of the current process. The context is in the high half, and only when filtering.
  std::unordered_map<uint64_t, CallTimes> by_context_and_name_;
};

}  // namespace opscope::views
