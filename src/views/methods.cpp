#include "views/methods.h"

#include <algorithm>
#include <set>

#include "model/module_tree.h"
#include "views/units.h"

namespace opscope::views {
namespace {

constexpr size_t kModelNode = 0;

struct Line {
  uint64_t calls = 0;
  int64_t ns = 0;
};

using Lines = std::map<std::string, Line, std::less<>>;

std::string method_of(const Process& process, ContextIndex context) {
  const NameIndex method = process.contexts[context].method;
  return method == 0 ? "forward" : process.names[method];
}

/// The methods of `node` that were running in this context. A container counts as in forward.
std::set<std::string> running_methods(const Process& process, const ModuleTree& tree,
                                      ContextIndex context, size_t node) {
  std::set<std::string> methods;
  for (; context != kOutside; context = process.contexts[context].caller) {
    if (tree.node_of(context) == node) methods.insert(method_of(process, context));
  }
  if (methods.empty()) methods.insert("forward");
  return methods;
}

}  // namespace

void MethodsView::finish(const Totals& totals, Report& report) {
  const auto model = std::ranges::find(process_.modules, model_, &Module::recorded_id);
  const ModuleTree tree(process_, static_cast<ModuleIndex>(model - process_.modules.begin()));
  const std::span<const ModuleTree::Node> nodes = tree.nodes();
  std::vector<Lines> lines(nodes.size());
  int64_t total_ns = 0;
  for (ContextIndex context = 1; context < own_.size(); ++context) {
    const ModuleTimes& own = own_.at(context);
    if (tree.is_own_call(context) || process_.contexts[context].method != 0) {
      lines[tree.node_of(context)][method_of(process_, context)].calls += own.calls;
    }
    for (const size_t node : tree.including(context)) {
      if (node == kModelNode) total_ns += own.total_ns();
      lines[node]["backward"].ns += own.backward_ns;
      for (const std::string& method : running_methods(process_, tree, context, node)) {
        lines[node][method].ns += own.forward_ns;
      }
    }
  }

  Table& table = report.table;
  table.columns = {{"path", "Module"},
                   {"type", "Type", Unit::kText, 2},
                   {"method", "Method"},
                   {"calls", "Calls", Unit::kCount},
                   {"total_ns", "Time", Unit::kNs},
                   {"us_per_sample", totals.samples != 0 ? "µs/sample" : "", Unit::kDecimal},
                   {"share", "Share", Unit::kShare, 0, true}};
  std::vector<std::vector<size_t>> children(nodes.size());
  for (size_t node = 0; node < nodes.size(); ++node) {
    if (nodes[node].parent != ModuleTree::kNone) children[nodes[node].parent].push_back(node);
  }
  const auto add_rows = [&](const auto& add_more, size_t index, size_t depth) -> void {
    const ModuleTree::Node& node = nodes[index];
    for (const std::string& method : methods_) {
      const bool is_common = method == "forward" || method == "backward";
      if (!is_common && !lines[index].contains(method) && index != kModelNode) continue;
      const Line line = lines[index][method];
      table.rows.push_back(
          {{node.path, node.type, method, method == "backward" ? Value() : Value(line.calls),
            line.ns, ratio(line.ns, totals.samples) / 1000, ratio(line.ns, total_ns)},
           (depth == 0 ? node.root : node.path) + (node.compiled ? " (compiled)" : ""),
           depth,
           children[index].empty()});
    }
    for (const size_t child : children[index]) add_more(add_more, child, depth + 1);
  };
  if (!nodes.empty()) add_rows(add_rows, kModelNode, 0);
}

}  // namespace opscope::views
