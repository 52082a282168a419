#include "render/page/module_operators.h"

#include <utility>

#include "model/module_tree.h"

namespace opscope::render {

void ModuleOperators::on_span(const Event& span) {
  if (!span.is_call() || span.context == kOutside) return;
  Sums& sums = sums_of(span.context, span.id);
  ++sums.calls;
  sums.self_ns += span.self_ns;
}

void ModuleOperators::on_work(const Event& work) {
  if (!work.has_launch) return;
  const Event& from = work;
  if (from.context == kOutside) return;
  // Triton's kernels, for one, are launched by no operator.
  sums_of(from.context, from.work.innermost != 0 ? from.work.innermost : work.work.launch_name)
      .device_ns += work.duration_ns();
}

void ModuleOperators::end_process(const Process& process) {
  const ModuleTree tree(process);
  for (const auto& [key, sums] : std::exchange(by_context_and_name_, {})) {
    const auto& node = tree.nodes()[tree.node_of(static_cast<ContextIndex>(key >> 32U))];
    Sums& all =
        by_root_path_and_name_[{node.root, node.path, process.names[static_cast<uint32_t>(key)]}];
    all.calls += sums.calls;
    all.self_ns += sums.self_ns;
    all.device_ns += sums.device_ns;
  }
}

void ModuleOperators::finish(const views::Totals& /*totals*/, views::Report& report) {
  report.view = "ops --module PATH";
  report.table.columns = {{"root"},    {"path"},      {"name"},  {"calls"},
                          {"self_ns"}, {"device_ns"}, {"weight"}};
  for (const auto& [key, sums] : by_root_path_and_name_) {
    const auto& [root, path, name] = key;
    report.table.rows.push_back({{root, path, name, sums.calls, sums.self_ns, sums.device_ns,
                                  sums.self_ns + sums.device_ns}});
  }
}

}  // namespace opscope::render
