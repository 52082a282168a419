#include "views/ops.h"

#include <algorithm>

#include "views/units.h"

namespace opscope::views {
namespace {

std::string kind_name(events::SpanKind kind) {
  if (kind == events::SpanKind::kOperator) return "operator";
  return kind == events::SpanKind::kNode ? "node" : "scope";
}

}  // namespace

void CallTimes::add(const events::Span& span) {
  const int64_t ns = span.duration_ns();
  add({1, ns, span.self_ns, ns, ns, span.end_ns, span.kind});
}

void CallTimes::add(const CallTimes& other) {
  calls += other.calls;
  total_ns += other.total_ns;
  self_ns += other.self_ns;
  min_ns = std::min(min_ns, other.min_ns);
  max_ns = std::max(max_ns, other.max_ns);
  first_end_ns = std::min(first_end_ns, other.first_end_ns);
  kind = other.kind;
}

void OpsView::begin_process(const events::Process& /*process*/) { by_context_and_name_.clear(); }

void OpsView::on_span(const events::Span& span) {
  if (!span.is_call()) return;
  const uint64_t context = filter_.is_set() ? span.context : events::kOutside;
  by_context_and_name_[context << 32U | span.id].add(span);
}

void OpsView::end_process(const events::Process& process) {
  const std::vector<bool> admitted = filter_.admitted(process);
  for (const auto& [key, times] : by_context_and_name_) {
    if (admitted[key >> 32U]) by_name_[process.names[static_cast<uint32_t>(key)]].add(times);
  }
}

void OpsView::finish(const Totals& totals, Report& report) {
  filter_.check_found();
  Table& table = report.table;
  table.columns = {{"name", "Operator"},
                   {"kind"},
                   {"calls", "Calls", Unit::kCount},
                   {"total_ns", "Total", Unit::kNs},
                   {"self_ns", "Self", Unit::kNs},
                   {"min_ns", "Min", Unit::kNs, 3},
                   {"max_ns", "Max", Unit::kNs, 2},
                   {"mean_ns", "Mean", Unit::kNs, 1},
                   {"device_ns", "", Unit::kNs},
                   {"share", "Share", Unit::kShare, 0, true}};
  int64_t all_self_ns = 0;
  for (const auto& entry : by_name_) all_self_ns += entry.second.self_ns;
  for (const auto& [name, times] : by_name_) {
    table.rows.push_back(
        {{name, kind_name(times.kind), times.calls, times.total_ns, times.self_ns, times.min_ns,
          times.max_ns, times.total_ns / static_cast<int64_t>(times.calls), int64_t{0},
          ratio(times.self_ns, all_self_ns)}});
  }
  table.sort_by("self");
  if (totals.level < events::Level::kOps) {
    report.warnings.emplace_back(
        "This recording holds backward nodes and scopes but no operators: record with --level "
        "ops.");
  } else if (table.rows.empty()) {
    report.warnings.emplace_back("No operator was recorded in these steps.");
  }
}

}  // namespace opscope::views
