#include "views/kernels.h"

#include <fmt/format.h>

#include <cereal/types/set.hpp>
#include <set>

#include "views/device_work.h"
#include "views/module_filter.h"
#include "views/parts.h"
#include "views/units.h"

namespace opscope::views {
namespace {

constexpr size_t kKernelRowsShown = 30;
constexpr size_t kKernelExcerptRows = 10;

struct KernelTimes {
  uint64_t calls = 0;
  int64_t total_ns = 0;
  int64_t busy_ns = 0;  // Less what it shared with work that had started earlier.
  int64_t max_ns = 0;
  uint64_t launched = 0;
  int64_t delay_ns = 0;
  int64_t max_delay_ns = 0;

  void add(const KernelTimes& other) {
    calls += other.calls;
    total_ns += other.total_ns;
    busy_ns += other.busy_ns;
    max_ns = std::max(max_ns, other.max_ns);
    launched += other.launched;
    delay_ns += std::min(other.delay_ns, INT64_MAX - delay_ns);
    max_delay_ns = std::max(max_delay_ns, other.max_delay_ns);
  }

  void serialize(auto& archive) {
    archive(calls, total_ns, busy_ns, max_ns, launched, delay_ns, max_delay_ns);
  }
};

/// A short name, an operator and a module. The last two are empty where there is none.
using KernelKey = std::array<std::string, 3>;

struct KernelsPart {
  struct Name {
    std::string kind;
    std::set<std::string> in_full;

    void serialize(auto& archive) { archive(kind, in_full); }
  };

  std::map<KernelKey, KernelTimes> times;
  std::map<std::string, Name> names;
  bool has_module = false;  // The one that the query asks for.

  void serialize(auto& archive) { archive(times, names, has_module); }
};

Value unless_empty(const std::string& text) { return text.empty() ? Value() : Value(text); }

Table kernel_totals(const KernelsPart& all, size_t by, const std::string& what, int64_t all_ns) {
  std::map<std::string, KernelTimes> sums;
  for (const auto& [key, times] : all.times) sums[key.at(by)].add(times);
  Table table{fmt::format("By {}", what),
              {{"name", "Name"},
               {"calls", "Calls", Unit::kCount},
               {"total_ns", "Total", Unit::kNs},
               {"share", "Share", Unit::kShare, 0, true}}};
  if (sums.size() == 1 && sums.contains("")) return table;
  for (const auto& [name, times] : sums) {
    table.rows.push_back({{name.empty() ? "(no " + what + ")" : name, times.calls, times.total_ns,
                           ratio(times.total_ns, all_ns)}});
  }
  table.sort_by("total");
  if (table.rows.size() > kKernelExcerptRows) {
    table.title += fmt::format(" (top {} of {})", kKernelExcerptRows, table.rows.size());
    table.rows.resize(kKernelExcerptRows);
  }
  return table;
}

class KernelsView : public ViewOfParts<KernelsPart> {
 public:
  explicit KernelsView(const Query& query) : filter_(query.module), sort_(query.sort) {}

  void begin_process(const Process& process) override {
    by_origin_.clear();
    devices_.clear();
    communication_.emplace(process);
  }

  void on_work(const Event& work) override {
    const int64_t ns = work.duration_ns();
    KernelTimes times{1, ns, devices_[work.work.device].add(work.start_ns, work.end_ns), ns};
    const Event& from = work;
    if (work.has_launch) {
      times.launched = 1;
      times.delay_ns = times.max_delay_ns =
          std::max<int64_t>(0, work.start_ns - work.work.launch_end_ns);
    }
    const bool communicates = communication_ && communication_->contains(work);
    const size_t kind =
        communicates ? kKinds.size() - 1
                     : static_cast<size_t>(work.kind) - static_cast<size_t>(EventKind::kKernel);
    by_origin_[{work.id, from.work.innermost, from.context, kind}].add(times);
  }

  void end_process(const Process& process) override {
    KernelsPart& part = parts_.emplace_back();
    const ModuleTree tree(process);
    const std::vector<bool> admitted = filter_.admitted(process, part.has_module);
    std::map<NameIndex, std::string> short_names;
    for (const auto& [origin, times] : by_origin_) {
      const auto [name, call, context, kind] = origin;
      if (!admitted[context]) continue;
      const auto [shorter, is_new] = short_names.try_emplace(name);
      if (is_new) {
        shorter->second = short_kernel_name(process.names[name]);
        part.names[shorter->second].kind = kKinds.at(kind);
        part.names[shorter->second].in_full.insert(process.names[name]);
      }
      part.times[{shorter->second, call == 0 ? "" : process.names[call],
                  context == kOutside ? "" : tree.label(tree.node_of(context))}]
          .add(times);
    }
  }

  void finish(const Totals& totals, Report& report) override {
    KernelsPart all;
    KernelTimes sum;
    for (KernelsPart& part : parts_) {
      for (const auto& [key, times] : part.times) {
        all.times[key].add(times);
        sum.add(times);
      }
      for (auto& [name, known] : part.names) {
        all.names[name].kind = known.kind;
        all.names[name].in_full.merge(known.in_full);
      }
    }
    filter_.check_found(parts_);
    fill(report.table, all, sum.total_ns);
    if (all.times.empty()) {
      report.warnings.push_back(filter_.is_set() && totals.has_devices
                                    ? "That module launched no work on a device in these steps."
                                    : no_device_work(totals));
      return;
    }
    if (sum.launched < sum.calls) {
      report.warnings.push_back(fmt::format(
          "The trace does not hold the launch of {} of these {}, so they have no operator, module "
          "or delay.",
          sum.calls - sum.launched, count_of(sum.calls, "call")));
    }
    size_t by = 0;
    for (const char* what : {"kernel", "operator", "module"}) {
      Table excerpt = kernel_totals(all, by++, what, sum.total_ns);
      if (!excerpt.rows.empty()) report.excerpts.push_back(std::move(excerpt));
    }
  }

 private:
  // As EventKind has them, and one more.
  static constexpr std::array kKinds = {"kernel", "copy", "memset", "communication"};

  void fill(Table& table, const KernelsPart& all, int64_t all_ns) const {
    const bool has_modules = std::any_of(all.times.begin(), all.times.end(),
                                         [](auto& entry) { return !entry.first[2].empty(); });
    table.columns = {{"name", "Kernel"},
                     {"kind"},
                     {"operator", "Operator", Unit::kText, 1},
                     {"module", has_modules ? "Module" : "", Unit::kText, 3},
                     {"calls", "Calls", Unit::kCount},
                     {"total_ns", "Total", Unit::kNs},
                     {"busy_ns", "Busy", Unit::kNs, 5},
                     {"mean_ns", "Mean", Unit::kNs, 4},
                     {"max_ns", "", Unit::kNs},
                     {"launch_delay_ns", "Delay", Unit::kNs, 2},
                     {"max_launch_delay_ns", "", Unit::kNs},
                     {"share", "Share", Unit::kShare, 0, true},
                     {"full_names"}};
    for (const auto& [key, times] : all.times) {
      const KernelsPart::Name& name = all.names.at(key[0]);
      const auto launched = static_cast<int64_t>(times.launched);
      table.rows.push_back(
          {{key[0], name.kind, unless_empty(key[1]), unless_empty(key[2]), times.calls,
            times.total_ns, times.busy_ns, times.total_ns / static_cast<int64_t>(times.calls),
            times.max_ns, launched == 0 ? Value() : Value(times.delay_ns / launched),
            launched == 0 ? Value() : Value(times.max_delay_ns), ratio(times.total_ns, all_ns),
            List(name.in_full.begin(), name.in_full.end())}});
    }
    table.sort_by("total");
    if (!sort_.empty()) table.sort_by(sort_);
    if (table.rows.size() <= kKernelRowsShown) return;
    for (size_t i = kKernelRowsShown; i < table.rows.size(); ++i) table.rows[i].is_routine = true;
    table.notes.push_back(fmt::format("These are {} of {} rows. JSON and CSV hold them all.",
                                      kKernelRowsShown, table.rows.size()));
  }

  ModuleFilter filter_;
  std::string sort_;
  std::map<std::tuple<NameIndex, NameIndex, ContextIndex, size_t>, KernelTimes> by_origin_;
  std::map<uint32_t, BusyTime> devices_;
  std::optional<CommunicationKernels> communication_;
};

}  // namespace

std::unique_ptr<MergingView> make_kernels_view(const Query& query) {
  return std::make_unique<KernelsView>(query);
}

}  // namespace opscope::views
