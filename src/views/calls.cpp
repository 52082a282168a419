#include "views/calls.h"

#include <fmt/format.h>

#include <functional>
#include <utility>

#include "views/call_times.h"
#include "views/merged_argument.h"
#include "views/module_filter.h"
#include "views/parts.h"
#include "views/units.h"

namespace opscope::views {
namespace {

// Name, root, module, source, and the place among its node's products.
using SiteName = std::tuple<std::string, std::string, std::string, std::string, uint32_t>;

/// The calls of one overload from one line.
struct CallSite {
  CallTimes times;
  std::vector<MergedArgument> arguments;

  void merge(const CallSite& other) {
    if (times.calls == 0) arguments = other.arguments;
    for (size_t i = 0; i < other.arguments.size(); ++i) arguments[i].merge(other.arguments[i]);
    times.add(other.times);
  }

  void serialize(auto& archive) { archive(times, arguments); }
};

/// The site among `overloads` whose arguments have these names. It is added if there is none.
template <class Arguments, class NameOf>
CallSite& overload_for(std::vector<CallSite>& overloads, const Arguments& arguments, NameOf name) {
  for (CallSite& site : overloads) {
    const auto matches = [&](const MergedArgument& a, const auto& b) {
      return a.name() == name(b);
    };
    if (site.times.calls == 0 || std::equal(site.arguments.begin(), site.arguments.end(),
                                            arguments.begin(), arguments.end(), matches)) {
      return site;
    }
  }
  return overloads.emplace_back();
}

struct CallSites {
  std::map<SiteName, std::vector<CallSite>> sites;
  bool has_module = false;

  void merge(const SiteName& key, const std::vector<CallSite>& overloads) {
    for (const CallSite& site : overloads) {
      if (site.times.calls == 0) continue;
      overload_for(sites[key], site.arguments, std::mem_fn(&MergedArgument::name)).merge(site);
    }
  }

  void serialize(auto& archive) { archive(sites, has_module); }
};

Row call_site_row(const SiteName& key, const CallSite& site) {
  const auto& [name, root, module, source, place] = key;
  Fields arguments;
  Fields ranges;
  std::vector<std::string> shown;
  for (const MergedArgument& argument : site.arguments) {
    const std::string called =
        argument.name().empty() ? std::to_string(arguments.size()) : argument.name();
    const std::string merged = argument.text(false);
    const std::string seen = argument.text(true);
    arguments.emplace_back(called, merged);
    if (seen != merged) ranges.emplace_back(called, seen);
    shown.push_back(
        fmt::format("{}={}{}", called, merged, seen == merged ? "" : " (" + seen + ")"));
  }
  const CallTimes& times = site.times;
  Row row{{name, root, module, source, times.calls, times.total_ns, times.self_ns, times.device_ns,
           std::move(arguments), std::move(ranges), flops_cell(times.flops), times.flop_rate()}};
  if (!source.empty()) row.details.push_back("at " + source);
  if (!shown.empty()) row.details.push_back(fmt::format("{}", fmt::join(shown, ", ")));
  return row;
}

class CallsView : public ViewOfParts<CallSites> {
 public:
  explicit CallsView(const Query& query) : filter_(query.module) {}

  void begin_process(const Process& process) override { has_devices_ = process.has_devices; }

  void on_span(const Event& span) override {
    if (!span.is_call() || span.kind == EventKind::kScope) return;
    if (span.signature == nullptr && span.source == 0) return;
    static const std::vector<Argument> kNone;
    const auto& arguments = span.signature != nullptr ? span.signature->arguments : kNone;
    CallSite& site = overload_for(sites_[{span.id, span.context, span.source, place_of(span)}],
                                  arguments, std::mem_fn(&Argument::name));
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (i == site.arguments.size()) {
        site.arguments.emplace_back(arguments[i]);
      } else if (!site.arguments[i].covers(arguments[i])) {
        site.arguments[i].merge(MergedArgument(arguments[i]));
      }
    }
    site.times.add_span(span);
  }

  void on_work(const Event& work) override {
    const Event& from = work;
    charge_operators(work, [&](NameIndex name) -> CallTimes& {
      std::vector<CallSite>& overloads = sites_[{name, from.context, from.source, 0}];
      return (overloads.empty() ? overloads.emplace_back() : overloads.front()).times;
    });
  }

  void end_process(const Process& process) override {
    CallSites& part = parts_.emplace_back();
    const std::vector<bool> admitted = filter_.admitted(process, part.has_module);
    const ModuleTree tree(process);
    const ModuleTree::Node outside;
    for (const auto& [key, overloads] : std::exchange(sites_, {})) {
      const auto [name, context, source, place] = key;
      if (!admitted[context]) continue;
      const auto& node = context == kOutside ? outside : tree.nodes()[tree.node_of(context)];
      part.merge({process.names[name], node.root, node.path,
                  source == 0 ? "" : process.names[source], place},
                 overloads);
    }
  }

  void finish(const Totals& totals, Report& report) override;

 private:
  /// A node's products, for the input's gradient and for the weight's, share a line and have
  /// different shapes. Device work names no place, so there they stay together.
  uint32_t place_of(const Event& span) {
    if (span.kind == EventKind::kNode) products_.erase(span.thread);
    if (span.flops == 0 || span.direction != Direction::kBackward || has_devices_) return 0;
    return std::min(products_[span.thread]++, 3U);
  }

  ModuleFilter filter_;
  bool has_devices_ = false;
  std::map<uint32_t, uint32_t> products_;  // In each thread's open node.
  // By name, context, source and place.
  std::map<std::array<uint32_t, 4>, std::vector<CallSite>> sites_;
};

void CallsView::finish(const Totals& totals, Report& report) {
  filter_.check_found(parts_);
  CallSites all;
  for (const CallSites& part : parts_) {
    for (const auto& [key, overloads] : part.sites) all.merge(key, overloads);
  }
  Table& table = report.table;
  table.columns = {{"name", "Operator"},
                   {"root"},
                   {"module", "Module"},
                   {"source"},
                   {"calls", "Calls", Unit::kCount},
                   {"total_ns", "Total", Unit::kNs},
                   {"self_ns", "Self", Unit::kNs},
                   {"device_ns", totals.has_devices ? "GPU" : "", Unit::kNs},
                   {"args"},
                   {"ranges"}};
  bool has_flops = false;
  for (const auto& [key, overloads] : all.sites) {
    for (const CallSite& site : overloads) {
      table.rows.push_back(call_site_row(key, site));
      has_flops |= site.times.flops != 0;
    }
  }
  add_flop_columns(table, has_flops);
  table.sort_by(totals.has_devices ? "device" : "self");
  if (table.rows.empty() && totals.is_imported) {
    report.warnings.emplace_back(
        "This trace holds no arguments or lines: have torch.profiler record with "
        "record_shapes=True and with_stack=True.");
  } else if (table.rows.empty()) {
    report.warnings.emplace_back(
        totals.level < Level::kShapes
            ? "This recording holds no arguments or lines: record with --level shapes."
            : "No operator was recorded in these steps.");
  }
}

}  // namespace

std::unique_ptr<MergingView> make_calls_view(const Query& query) {
  return std::make_unique<CallsView>(query);
}

}  // namespace opscope::views
