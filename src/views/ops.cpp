#include "views/ops.h"

#include <unordered_map>
#include <utility>

#include "views/call_times.h"
#include "views/module_filter.h"
#include "views/parts.h"
#include "views/units.h"

namespace opscope::views {
namespace {

std::string call_kind_name(EventKind kind) {
  if (kind == EventKind::kOperator) return "operator";
  return kind == EventKind::kNode ? "node" : "scope";
}

struct OperatorTotals {
  std::map<std::string, CallTimes> by_name;
  bool has_module = false;

  void serialize(auto& archive) { archive(by_name, has_module); }
};

class OpsView : public ViewOfParts<OperatorTotals> {
 public:
  explicit OpsView(const Query& query) : filter_(query.module) {}

  void on_span(const Event& span) override {
    if (span.is_call()) times_of(span.context, span.id).add_span(span);
  }

  void on_work(const Event& work) override {
    const ContextIndex context = work.context;
    charge_operators(work, [&](uint32_t name) -> CallTimes& { return times_of(context, name); });
  }

  void end_process(const Process& process) override {
    OperatorTotals& part = parts_.emplace_back();
    const std::vector<bool> admitted = filter_.admitted(process, part.has_module);
    for (const auto& [key, times] : std::exchange(by_context_and_name_, {})) {
      if (admitted[key >> 32U]) part.by_name[process.names[static_cast<uint32_t>(key)]].add(times);
    }
  }

  void finish(const Totals& totals, Report& report) override;

 private:
  CallTimes& times_of(uint64_t context, NameIndex name) {
    return by_context_and_name_[(filter_.is_set() ? context : kOutside) << 32U | name];
  }

  ModuleFilter filter_;
  // Of the current process. The context is in the high half, and only when filtering.
  std::unordered_map<uint64_t, CallTimes> by_context_and_name_;
};

void OpsView::finish(const Totals& totals, Report& report) {
  filter_.check_found(parts_);
  std::map<std::string_view, CallTimes> by_name;
  CallTimes all;
  for (const OperatorTotals& part : parts_) {
    for (const auto& [name, times] : part.by_name) {
      by_name[name].add(times);
      all.add(times);
    }
  }
  Table& table = report.table;
  table.columns = {{"name", "Operator"},
                   {"kind"},
                   {"calls", "Calls", Unit::kCount},
                   {"total_ns", "Total", Unit::kNs},
                   {"self_ns", "Self", Unit::kNs},
                   {"min_ns", "Min", Unit::kNs, 3},
                   {"max_ns", "Max", Unit::kNs, 2},
                   {"mean_ns", "Mean", Unit::kNs, 1},
                   {"device_ns", totals.has_devices ? "GPU" : "", Unit::kNs},
                   {"share", "Share", Unit::kShare, 0, true}};
  add_flop_columns(table, all.flops != 0);
  for (const auto& [name, times] : by_name) {
    if (times.calls == 0) continue;  // It launched work, and never returned.
    table.rows.push_back(
        {{std::string(name), call_kind_name(times.kind), times.calls, times.total_ns, times.self_ns,
          times.min_ns, times.max_ns, times.total_ns / static_cast<int64_t>(times.calls),
          times.device_ns, ratio(times.self_ns, all.self_ns), flops_cell(times.flops),
          times.flop_rate()}});
  }
  table.sort_by("self");
  if (totals.level < Level::kOps && !totals.is_imported) {
    report.warnings.emplace_back(
        "This recording holds backward nodes and scopes but no operators: record with --level "
        "ops.");
  } else if (table.rows.empty()) {
    report.warnings.emplace_back("No operator was recorded in these steps.");
  }
}

}  // namespace

std::unique_ptr<MergingView> make_ops_view(const Query& query) {
  return std::make_unique<OpsView>(query);
}

}  // namespace opscope::views
