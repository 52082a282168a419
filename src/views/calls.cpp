// What does each operator receive, and from which line?
#include <fmt/format.h>

#include "views/columns.h"
#include "views/views.h"

namespace opscope::views {
namespace {

/// "float32[8, *, 768]", or with the ranges "float32[8, 16..128, 768]".
std::string tensor_text(const analysis::MergedTensor& tensor, bool with_ranges) {
  std::vector<std::string> parts;
  for (const auto& [low, high] : tensor.sizes) {
    if (low < 0 || (low != high && !with_ranges)) {
      parts.emplace_back("*");
    } else {
      parts.push_back(low == high ? std::to_string(low) : fmt::format("{}..{}", low, high));
    }
  }
  if (tensor.rank_varies) parts = {"..."};
  return fmt::format("{}[{}]", fmt::join(tensor.dtypes, "|"), fmt::join(parts, ", "));
}

std::string argument_text(const analysis::MergedArgument& argument, bool with_ranges) {
  std::vector<std::string> choices;
  choices.reserve(argument.tensors.size());
  for (const auto& tensor : argument.tensors) choices.push_back(tensor_text(tensor, with_ranges));
  if (const auto& lengths = argument.list_lengths) {
    if (lengths->first != lengths->second) choices.emplace_back("...");
    choices = {fmt::format("[{}]", fmt::join(choices, ", "))};
  }
  if (argument.values.size() > 1 && !with_ranges) {
    choices.emplace_back("*");
  } else {
    choices.insert(choices.end(), argument.values.begin(), argument.values.end());
    if (argument.has_more_values) choices.emplace_back("...");
  }
  return fmt::format("{}", fmt::join(choices, " | "));
}

Row call_row(const analysis::OperatorSite& site, const analysis::OverloadCalls& calls,
             const analysis::ReportOptions& options) {
  Fields arguments;
  Fields ranges;
  std::vector<std::string> shown;
  for (const analysis::MergedArgument& argument : calls.arguments) {
    const std::string name = argument.name.empty() ? std::to_string(shown.size()) : argument.name;
    const std::string merged = argument_text(argument, false);
    const std::string seen = argument_text(argument, true);
    arguments.emplace_back(name, merged);
    if (seen != merged) ranges.emplace_back(name, seen);
    shown.push_back(fmt::format("{}={}{}", name, merged, seen == merged ? "" : " (" + seen + ")"));
  }
  const analysis::CallTimes& times = calls.times;
  Row row{{site.name, site.root, site.module, site.source, times.calls, total_time(options, times),
           self_time(options, times), times.device_ns, std::move(arguments), std::move(ranges),
           flops_cell(times.flops), flop_rate_cell(times.flops, times.flops_ns()),
           times.self_recorder_ns}};
  if (!site.source.empty()) row.details.push_back("at " + site.source);
  if (!shown.empty()) row.details.push_back(fmt::format("{}", fmt::join(shown, ", ")));
  return row;
}

}  // namespace

void show_calls(const Results& results, Report& report) {
  const analysis::Overview& overview = results.overview();
  Table& table = report.table;
  table.columns = {{"name", "Operator"},
                   {"root"},
                   module_column(overview),
                   {"source"},
                   {"calls", "Calls", Unit::kCount},
                   {"total_ns", "Total", Unit::kNs},
                   {"self_ns", "Self", Unit::kNs},
                   {"device_ns", overview.has_devices ? "GPU" : "", Unit::kNs},
                   {"args"},
                   {"ranges"}};
  bool has_flops = false;
  for (const auto& [site, overloads] : results.get<analysis::CallStats>().sites) {
    for (const analysis::OverloadCalls& calls : overloads) {
      table.rows.push_back(call_row(site, calls, results.options));
      has_flops |= calls.times.flops != 0;
    }
  }
  add_flop_columns(table, has_flops);
  table.columns.push_back(recorder_column(overview, results.options));
  table.sort_by(overview.has_devices ? "device" : "self");
  if (table.rows.empty() && overview.is_imported) {
    report.warnings.emplace_back(
        "This trace holds no arguments or lines: have torch.profiler record with "
        "record_shapes=True and with_stack=True.");
  } else if (table.rows.empty()) {
    report.warnings.emplace_back(
        overview.level < Level::kShapes
            ? "This recording holds no arguments or lines: record with --level shapes."
            : "No operator was recorded in these steps.");
  }
}

}  // namespace opscope::views
