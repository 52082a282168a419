#include "views/stalls.h"

#include <utility>

#include "model/module_tree.h"
#include "views/parts.h"
#include "views/units.h"

namespace opscope::views {
namespace {

/// A copy to pageable memory blocks too, but torch follows each with a synchronisation.
bool waits_for_device(std::string_view call) {
  return call.find("Synchronize") != std::string_view::npos || call.ends_with("Memcpy") ||
         call.ends_with("MemcpyWithStream") || call.ends_with("Free");
}

struct Waits {
  uint64_t calls = 0;
  int64_t total_ns = 0;

  void serialize(auto& archive) { archive(calls, total_ns); }
};

struct DeviceLoad {
  int64_t wall_ns = 0;
  int64_t busy_ns = 0;  // Of the busiest device.
  int64_t work_ns = 0;
  uint64_t works = 0;
  std::map<std::array<std::string, 4>, Waits> waits;  // By operator, module, source and call.

  void serialize(auto& archive) { archive(wall_ns, busy_ns, work_ns, works, waits); }
};

class StallsView : public ViewOfParts<DeviceLoad> {
 public:
  void begin_process(const Process& process) override { process_ = &process; }

  void on_span(const Event& span) override {
    if (span.kind != EventKind::kRuntime || !waits_for_device(process_->names[span.id])) return;
    Waits& waits = current_.waits[{span.outermost, span.context, span.source, span.id}];
    ++waits.calls;
    waits.total_ns += span.duration_ns();
  }

  void on_work(const Event& work) override {
    auto& [busy_ns, until_ns] =
        current_.devices.try_emplace(work.work.device, 0, INT64_MIN).first->second;
    busy_ns += std::max<int64_t>(0, work.end_ns - std::max(work.start_ns, until_ns));
    until_ns = std::max(until_ns, work.end_ns);
    current_.end_ns = std::max(current_.end_ns, work.end_ns);
    current_.work_ns += work.duration_ns();
    ++current_.works;
  }

  // What follows the last step and the last work may be the program's shutdown, and is left out.
  void on_step(const Event& step) override {
    current_.start_ns = std::min(current_.start_ns, step.start_ns);
    if (!step.step_info.complete) return;
    current_.end_ns = std::max(current_.end_ns, step.end_ns);
    current_.has_step = true;
    if (step.step != 0) return;
    first_step_ = std::exchange(current_, {.start_ns = step.end_ns});
    for (const auto& [device, load] : first_step_.devices) {
      current_.devices[device] = {std::max<int64_t>(0, load.second - step.end_ns), load.second};
    }
  }

  void end_process(const Process& process) override {
    const Tally tally = current_.has_step || !first_step_.has_step ? current_ : first_step_;
    current_ = first_step_ = {};
    if (tally.works == 0) return;
    const int64_t wall_ns = tally.end_ns - std::min(tally.start_ns, tally.end_ns);
    DeviceLoad& part = parts_.emplace_back(DeviceLoad{wall_ns, 0, tally.work_ns, tally.works, {}});
    for (const auto& entry : tally.devices)
      part.busy_ns = std::max(part.busy_ns, entry.second.first);
    const ModuleTree tree(process);
    const auto name = [&](NameIndex index) { return index == 0 ? "" : process.names[index]; };
    for (const auto& [key, waits] : tally.waits) {
      const auto [outermost, context, source, call] = key;
      const std::string module = context == kOutside ? "" : tree.label(tree.node_of(context));
      Waits& sum = part.waits[{name(outermost), module, name(source), name(call)}];
      sum = {sum.calls + waits.calls, sum.total_ns + waits.total_ns};
    }
  }

  void finish(const Totals& /*totals*/, Report& report) override {
    DeviceLoad all;
    int64_t wait_ns = 0;
    for (const DeviceLoad& part : parts_) {
      all.wall_ns += part.wall_ns;
      all.busy_ns += std::min(part.busy_ns, part.wall_ns);
      all.work_ns += part.work_ns;
      all.works += part.works;
      for (const auto& [key, waits] : part.waits) {
        Waits& sum = all.waits[key];
        sum = {sum.calls + waits.calls, sum.total_ns + waits.total_ns};
        wait_ns += waits.total_ns;
      }
    }
    Table& table = report.table;
    table.columns = {{"name", "Operator"},
                     {"module", "Module"},
                     {"source"},
                     {"call", "Waits in", Unit::kText, 1},
                     {"calls", "Calls", Unit::kCount},
                     {"total_ns", "Waited", Unit::kNs},
                     {"share", "Share", Unit::kShare, 0, true}};
    for (const auto& [key, waits] : all.waits) {
      Row& row = table.rows.emplace_back(Row{{key[0], key[1], key[2], key[3], waits.calls,
                                              waits.total_ns, ratio(waits.total_ns, all.wall_ns)}});
      if (key[0].empty()) row.label = "(no operator)";
      if (!key[2].empty()) row.details = {"at " + key[2]};
    }
    table.sort_by("total");
    if (parts_.empty()) {
      report.warnings.emplace_back("This recording holds no GPU work.");
      return;
    }
    if (table.rows.empty()) report.warnings.emplace_back("The CPU never waited for the GPU.");
    report.facts = {{"busy_share", ratio(all.busy_ns, all.wall_ns)},
                    {"wait_share", std::min(1.0, ratio(wait_ns, all.wall_ns))},
                    {"mean_work_ns", all.work_ns / static_cast<int64_t>(all.works)}};
  }

 private:
  struct Tally {
    int64_t start_ns = INT64_MAX;
    int64_t end_ns = INT64_MIN;
    bool has_step = false;
    int64_t work_ns = 0;
    uint64_t works = 0;
    std::map<uint32_t, std::pair<int64_t, int64_t>> devices = {};  // Busy for, and until.
    std::map<std::array<uint32_t, 4>, Waits> waits = {};
  };

  const Process* process_ = nullptr;
  Tally current_;
  Tally first_step_;
};

}  // namespace

std::unique_ptr<MergingView> make_stalls_view(const Query& /*query*/) {
  return std::make_unique<StallsView>();
}

}  // namespace opscope::views
