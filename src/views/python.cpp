// Where did each thread's Python spend its time, and was it running?
#include <fmt/format.h>

#include "model/python_stacks.h"
#include "model/units.h"
#include "views/columns.h"
#include "views/views.h"

namespace opscope::views {
namespace {

using analysis::CallNode;
using analysis::CallType;

constexpr double kLeastShownShare = 0.005;
constexpr double kLeastShareOfLibraryThread = 0.1;

/// Calls `visit(node, group, depth)` in the order of the rows. A group has depth zero.
void for_each_call(const analysis::CallTree& tree, auto visit) {
  const std::vector<CallNode>& nodes = tree.nodes();
  std::vector<size_t> depths(nodes.size());
  const CallNode* group = nullptr;
  for (const size_t index : tree.sorted()) {
    const CallNode& node = nodes[index];
    node.parent == kNoNode ? void(group = &node) : void(depths[index] = depths[node.parent] + 1);
    visit(node, *group, depths[index]);
  }
}

std::string group_name(const CallNode& group) {
  return group.source == "main" ? group.name : fmt::format("{}, {}", group.source, group.name);
}

/// Such as those that a pool or a progress bar keeps waiting.
bool only_waits(const CallNode& group, const analysis::Overview& overview) {
  const double running_share = ratio(group.ns(ThreadStatus::kRunning), overview.wall_ns);
  return group.name != kMainThread &&
         running_share < (group.has_own_functions ? kLeastShownShare : kLeastShareOfLibraryThread);
}

JsonValue busiest_line(const CallNode& node) {
  const auto& lines = node.self_ns_by_line;
  if (lines.empty() || node.source.empty()) return {};
  return uint64_t{std::ranges::max_element(lines, {}, [](auto& it) { return it.second; })->first};
}

std::string why_no_samples(const analysis::Overview& overview) {
  if (overview.is_imported) return "A trace of torch.profiler's holds no samples of Python.";
  if (overview.python_rate == 0) return "Python was not sampled in this recording.";
  return "No sample of Python fell into this time. Record for longer, or raise --python-rate.";
}

}  // namespace

void show_python(const Results& results, Report& report) {
  const auto& stats = results.get<analysis::PythonStats>();
  const analysis::Overview& overview = results.overview();
  Table& table = report.table;
  uint64_t samples = 0;
  size_t shown_groups = 0;
  bool waits_for_gil = false;
  for_each_call(stats.functions, [&](const CallNode& node, const CallNode& group, size_t depth) {
    if (depth == 0) {
      samples += node.samples;
      shown_groups += only_waits(node, overview) ? 0 : 1;
      waits_for_gil |= node.ns(ThreadStatus::kWaitingForGil) != 0;
      return;
    }
    const double share = ratio(node.total_ns(), group.total_ns());
    table.rows.push_back(
        {.cells = {node.name, node.source, without_folder(node.source), group.source, group.name,
                   depth == 1 ? group_name(group) : "", uint64_t{depth - 1},
                   node.type == CallType::kLibraryFunction, node.total_ns(), node.self_ns(),
                   node.ns(ThreadStatus::kRunning), node.ns(ThreadStatus::kWaitingForGil),
                   node.ns(ThreadStatus::kBlocked), busiest_line(node), node.samples, share},
         .depth = depth - 1,
         .is_routine = share < kLeastShownShare || only_waits(group, overview),
         .weight = only_waits(group, overview) ? 0 : node.total_ns()});
  });
  table.columns = {{"function", "Function"},
                   {"source"},
                   {"short_source", "Source"},
                   {"role"},
                   {"thread"},
                   {"group", shown_groups > 1 ? "Thread" : "", Unit::kText, 1},
                   {"depth", "", Unit::kCount},
                   {"library"},
                   {"total_ns", "Total", Unit::kNs},
                   {"self_ns", "Self", Unit::kNs},
                   {"running_ns", "Running", Unit::kNs, 3},
                   {"gil_ns", waits_for_gil ? "GIL" : "", Unit::kNs, 1},
                   {"blocked_ns", "Blocked", Unit::kNs, 2},
                   {"busiest_line", "Line", Unit::kText, 4},
                   {"samples", "Samples", Unit::kCount},
                   share_column()};
  report.facts = {{"samples", samples},
                  {"python_rate", overview.python_rate},
                  {"unread_samples", stats.unread_samples},
                  {"shortened_samples", stats.shortened_samples}};
  if (table.rows.empty()) return void(report.warnings.push_back(why_no_samples(overview)));
  table.notes = {
      fmt::format("These are estimates from {}, taken up to {} times a second. A figure that rests "
                  "on 100 samples is "
                  "good to about 10%, and one on 10 to about 30%.",
                  count_of(samples, "sample"), overview.python_rate)};
  if (!results.options.libraries) {
    table.notes.emplace_back(
        "Self includes the libraries that a function calls, which --libraries shows.");
  }
  if (const auto left_out = std::ranges::count_if(table.rows, &Row::is_routine)) {
    table.notes.push_back(fmt::format(
        "Not shown: {} under 0.5% or of threads that only wait. See all with --format csv.",
        count_of(left_out, "row")));
  }
  if (stats.unread_samples != 0) {
    table.notes.push_back(fmt::format("In {}, the stack kept changing while it was read.",
                                      count_of(stats.unread_samples, "sample")));
  }
  if (stats.shortened_samples != 0) {
    table.notes.push_back(
        fmt::format("In {}, frames were left out of a very deep stack, or of one too many.",
                    count_of(stats.shortened_samples, "sample")));
  }
}

void show_flame_graph(const Results& results, Report& report) {
  constexpr std::array kTypes = {"threads", "function", "library", "module", "phase", "operator"};
  constexpr double kLeastDrawnShare = 0.001;
  report.table.columns = {{"name"}, {"source"}, {"type"}, {"total_ns"}, {"samples"}};
  for_each_call(results.get<analysis::PythonStats>().flame_graph,
                [&](const CallNode& node, const CallNode& group, size_t depth) {
                  if (only_waits(group, results.overview()) ||
                      ratio(node.total_ns(), group.total_ns()) < kLeastDrawnShare) {
                    return;
                  }
                  report.table.rows.push_back(
                      {.cells = {depth == 0 ? group_name(node) : node.name,
                                 depth == 0 ? "" : without_folder(node.source),
                                 std::string(kTypes.at(static_cast<size_t>(node.type))),
                                 node.total_ns(), node.samples},
                       .depth = depth,
                       .weight = node.total_ns()});
                });
}

Table functions_table(const analysis::FunctionTimes& times, size_t most) {
  Table table{"Python functions",
              {{"function", "Function"},
               {"source"},
               {"total_ns", "Time", Unit::kNs},
               {"samples", "Samples", Unit::kCount},
               share_column()}};
  const int64_t all_ns = times.total().ns;
  for (const analysis::FunctionTime& it : times.largest(true)) {
    const double share = ratio(it.time.ns, all_ns);
    if (table.rows.size() == most || share < kLeastShownShare) break;
    table.rows.push_back({.cells = {it.chain.back().name, it.chain.back().source, it.time.ns,
                                    it.time.samples, share},
                          .label = it.describe()});
  }
  return table;
}

}  // namespace opscope::views
