#include "views/modules.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/module_tree.h"
#include "views/covered_time.h"
#include "views/module_times.h"
#include "views/parts.h"
#include "views/units.h"

namespace opscope::views {
namespace {

/// A module, summed over the processes that have one of its name and type.
struct ModuleNode {
  std::string segment;  // For a root, its name.
  std::string type;
  uint64_t order = 0;
  ModuleTimes times = {};  // With its children.
  int64_t self_ns = 0;
  bool shared = false;
  bool compiled = false;
  std::vector<ModuleNode> children = {};

  void serialize(auto& archive) {
    archive(segment, type, order, times, self_ns, shared, compiled, children);
  }
};

struct ModuleForest {
  std::vector<ModuleNode> roots;
  ModuleTimes outside;

  void serialize(auto& archive) { archive(roots, outside); }
};

void merge_nodes(std::vector<ModuleNode>& siblings, std::vector<ModuleNode> others);

void add_node(ModuleNode& into, ModuleNode other) {
  into.times.calls += other.times.calls;
  into.times.add_time(other.times);
  into.self_ns += other.self_ns;
  into.shared |= other.shared;
  into.compiled |= other.compiled;
  merge_nodes(into.children, std::move(other.children));
}

void merge_nodes(std::vector<ModuleNode>& siblings, std::vector<ModuleNode> others) {
  std::map<std::pair<std::string, std::string>, size_t> positions;
  for (size_t i = 0; i < siblings.size(); ++i)
    positions[{siblings[i].segment, siblings[i].type}] = i;
  for (ModuleNode& other : others) {
    const auto found = positions.find({other.segment, other.type});
    if (found == positions.end()) {
      siblings.push_back(std::move(other));
    } else {
      add_node(siblings[found->second], std::move(other));
    }
  }
}

bool is_index(const std::string& text) {
  return !text.empty() && text.size() < 10 &&
         text.find_first_not_of("0123456789") == std::string::npos;
}

/// "[0-3,7]".
std::string number_ranges(std::vector<int> numbers) {
  std::sort(numbers.begin(), numbers.end());
  std::vector<std::string> parts;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    parts.push_back(first == last ? std::to_string(numbers[first])
                                  : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return fmt::format("[{}]", fmt::join(parts, ","));
}

void fold(std::vector<ModuleNode>& siblings) {
  std::map<std::string, std::vector<int>> numbers_by_type;
  for (const ModuleNode& node : siblings) {
    if (is_index(node.segment)) numbers_by_type[node.type].push_back(std::stoi(node.segment));
  }
  std::vector<ModuleNode> folded;
  for (ModuleNode& node : siblings) {
    if (is_index(node.segment) && numbers_by_type[node.type].size() > 1) {
      node.segment = number_ranges(numbers_by_type[node.type]);
    }
    merge_nodes(folded, {std::move(node)});
  }
  siblings = std::move(folded);
  for (ModuleNode& node : siblings) fold(node.children);
}

class ModuleRows {
 public:
  ModuleRows(Table& table, int64_t total_ns, const Totals& totals)
      : table_(table),
        total_ns_(total_ns),
        samples_(totals.samples),
        has_devices_(totals.has_devices) {}

  void add_tree(const ModuleNode& node, const std::string& root, const std::string& path,
                size_t depth) {
    Row& row = add_row(node, root, path);
    row.label = fmt::format("{}{}{}", depth == 0 ? root : path, node.shared ? " (shared)" : "",
                            node.compiled ? " (compiled)" : "");
    row.depth = depth;
    row.is_leaf = node.children.empty();
    for (const ModuleNode& child : node.children) {
      add_tree(child, root, depth == 0 ? child.segment : path + "." + child.segment, depth + 1);
    }
  }

  Row& add_row(const ModuleNode& node, const std::string& root, const std::string& path) {
    const ModuleTimes& times = node.times;
    const Value per_sample =
        samples_ == 0 ? Value() : Value(ratio(times.total_ns(), samples_) / 1000);
    return table_.rows.emplace_back(Row{
        {root, path, node.type, times.calls, times.forward_ns, times.backward_ns,
         times.recompute_ns, times.total_ns(), node.self_ns, per_sample,
         ratio(times.total_ns(), total_ns_), node.shared, node.compiled, times.device_forward_ns,
         times.device_backward_ns, times.device_ns(), flops_cell(times.flops),
         flop_rate_cell(times.flops, has_devices_ ? times.device_ns() : times.total_ns())}});
  }

 private:
  Table& table_;
  int64_t total_ns_;
  uint64_t samples_;
  bool has_devices_;
};

class ModulesView : public ViewOfParts<ModuleForest> {
 public:
  explicit ModulesView(const Query& query) : fold_(query.fold) {}

  void begin_process(const Process& /*process*/) override {
    own_ = {};
    in_modules_ = {};
    in_modules_or_backward_ = {};
  }
  void on_span(const Event& span) override { own_.add_span(span); }
  void on_work(const Event& work) override { own_.add_work(work); }
  void on_slice(const Event& slice) override;
  void end_process(const Process& process) override;
  void finish(const Totals& totals, Report& report) override;

 private:
  bool fold_;
  OwnTimes own_;
  CoveredTime in_modules_;
  CoveredTime in_modules_or_backward_;
};

void ModulesView::on_slice(const Event& slice) {
  const bool is_forward = slice.direction == Direction::kForward;
  if (slice.context == kOutside && is_forward) return;
  in_modules_or_backward_.add(slice.start_ns, slice.end_ns);
  if (slice.context == kOutside) return;
  in_modules_.add(slice.start_ns, slice.end_ns);
  own_.add_slice(slice);
}

void ModulesView::end_process(const Process& process) {
  if (in_modules_or_backward_.total_ns() == 0) return;  // A launcher or a worker: it only waits.
  ModuleTimes outside = own_.at(kOutside);
  outside.forward_ns = std::max<int64_t>(0, process.wall_ns - in_modules_or_backward_.total_ns());
  outside.backward_ns =
      std::max<int64_t>(0, in_modules_or_backward_.total_ns() - in_modules_.total_ns());

  const ModuleTree tree(process);
  std::vector<ModuleNode> nodes;
  for (const ModuleTree::Node& node : tree.nodes()) {
    nodes.push_back({.segment = node.parent == ModuleTree::kNone ? node.root : node.segment,
                     .type = node.type,
                     .order = node.order,
                     .shared = node.shared,
                     .compiled = node.compiled});
  }
  for (ContextIndex context = 1; context < own_.size(); ++context) {
    const ModuleTimes& own = own_.at(context);
    nodes[tree.node_of(context)].self_ns += own.total_ns();
    if (tree.is_own_call(context)) nodes[tree.node_of(context)].times.calls += own.calls;
    for (const size_t node : tree.including(context)) nodes[node].times.add_time(own);
  }
  // Children follow their parents, so going backwards finishes each before it moves.
  std::vector<ModuleNode> roots;
  const auto put_in_order = [](std::vector<ModuleNode>& siblings) {
    std::stable_sort(siblings.begin(), siblings.end(),
                     [](const ModuleNode& a, const ModuleNode& b) { return a.order < b.order; });
  };
  for (size_t i = nodes.size(); i-- > 0;) {
    if (nodes[i].times.total_ns() == 0 && nodes[i].children.empty()) continue;  // Other steps only.
    put_in_order(nodes[i].children);
    const size_t parent = tree.nodes()[i].parent;
    (parent == ModuleTree::kNone ? roots : nodes[parent].children).push_back(std::move(nodes[i]));
  }
  put_in_order(roots);
  parts_.push_back({std::move(roots), outside});
}

void ModulesView::finish(const Totals& totals, Report& report) {
  ModuleForest all;
  for (ModuleForest& part : parts_) {
    merge_nodes(all.roots, std::move(part.roots));
    all.outside.add_time(part.outside);
  }
  ModuleTimes sum = all.outside;
  for (const ModuleNode& root : all.roots) sum.add_time(root.times);
  const bool recomputes = sum.recompute_ns > 0;
  report.facts.emplace_back("total_ns", sum.total_ns());
  Table& table = report.table;
  table.columns = {{"root"},
                   {"path", "Module"},
                   {"type", "Type", Unit::kText, 2},
                   {"calls", "Calls", Unit::kCount},
                   {"forward_ns", "Forward", Unit::kNs},
                   {"backward_ns", totals.has_engine ? "Backward" : "", Unit::kNs},
                   {"recompute_ns", recomputes ? "Recompute" : "", Unit::kNs, 3},
                   {"total_ns", "", Unit::kNs},
                   {"self_ns", "Self", Unit::kNs, 4},
                   {"us_per_sample", totals.samples != 0 ? "µs/sample" : "", Unit::kDecimal},
                   {"share", "Share", Unit::kShare, 0, true},
                   {"shared"},
                   {"compiled"},
                   {"device_forward_ns", totals.has_devices ? "GPU forward" : "", Unit::kNs},
                   {"device_backward_ns", totals.has_devices ? "GPU backward" : "", Unit::kNs},
                   {"device_ns", "", Unit::kNs}};
  add_flop_columns(table, sum.flops != 0);
  if (all.roots.empty()) {
    report.warnings.emplace_back(
        totals.is_imported
            ? "This trace names no modules: have torch.profiler record with_stack=True."
            : "No torch.nn.Module was called in the recorded steps.");
    return;
  }
  ModuleRows writer(table, sum.total_ns(), totals);
  for (ModuleNode& root : all.roots) {
    if (fold_) fold(root.children);
    writer.add_tree(root, root.segment, "", 0);
  }
  const ModuleNode outside{
      .segment = {}, .type = {}, .times = all.outside, .self_ns = all.outside.total_ns()};
  writer.add_row(outside, "", std::string(kOutsideLabel)).stays_last = true;
  if (recomputes)
    table.notes.emplace_back("Backward includes Recompute, which checkpointing reran.");
}

}  // namespace

std::unique_ptr<MergingView> make_modules_view(const Query& query) {
  return std::make_unique<ModulesView>(query);
}

}  // namespace opscope::views
