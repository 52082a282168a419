#include "views/gpu.h"

#include <fmt/format.h>

#include "views/device_work.h"
#include "views/idle_gaps.h"
#include "views/parts.h"
#include "views/units.h"

namespace opscope::views {
namespace {

struct DeviceTimes {
  uint64_t events = 0;
  int64_t start_ns = 0;
  BusyTime busy;
  BusyTime kernels;
  BusyTime compute;
  BusyTime communication;
  BusyTime transfers;
  std::vector<IdleGap> gaps;

  void serialize(auto& archive) {
    archive(events, start_ns, busy.until_ns, busy.total_ns, kernels.total_ns, compute.total_ns,
            communication.total_ns, transfers.total_ns, gaps);
  }
};

struct GpuPart {
  std::optional<uint64_t> rank;
  std::string file;
  std::map<uint32_t, DeviceTimes> devices;

  void serialize(auto& archive) { archive(rank, file, devices); }
};

Value text_if_any(const std::optional<std::string>& text) { return text ? Value(*text) : Value(); }

Fields gap_fields(const IdleGap& gap, int64_t origin_ns) {
  return {{"start_ns", gap.start_ns - origin_ns},
          {"duration_ns", gap.duration_ns},
          {"activity", gap.activity},
          {"module", text_if_any(gap.module)},
          {"module_ns", gap.module_ns},
          {"operator", text_if_any(gap.call)},
          {"operator_ns", gap.call_ns},
          {"next", gap.next_work},
          {"next_was_launched", gap.was_launched}};
}

std::string gap_sentence(const IdleGap& gap, int64_t origin_ns) {
  std::vector<std::string> places;
  if (gap.activity != "other") {
    places.push_back(gap.activity);
  } else if (std::max(gap.module_ns, gap.call_ns) < gap.duration_ns / 2) {
    places.emplace_back(gap.module || gap.call ? "other code mostly" : "no operator or module");
  }
  const auto add = [&](std::string_view prefix, const auto& name, int64_t ns) {
    if (!name) return;
    places.push_back(
        fmt::format("{}{} ({})", prefix, *name, format_share(ratio(ns, gap.duration_ns))));
  };
  add("module ", gap.module, gap.module_ns);
  add("", gap.call, gap.call_ns);
  return fmt::format("Idle for {} at {}, with the CPU in {}.{}", format_ns(gap.duration_ns),
                     format_ns(gap.start_ns - origin_ns), fmt::join(places, ", "),
                     gap.was_launched ? " The next work had already been launched." : "");
}

Row device_row(const GpuPart& part, uint32_t device, const DeviceTimes& times) {
  const int64_t span_ns = times.busy.until_ns - times.start_ns;
  const int64_t compute_ns = times.compute.total_ns;
  const int64_t comm_ns = times.communication.total_ns;
  List gaps;
  Row row;
  for (const IdleGap& gap : times.gaps) {
    gaps.emplace_back(gap_fields(gap, times.start_ns));
    row.details.push_back(gap_sentence(gap, times.start_ns));
  }
  row.cells = {cell_of(part.rank),
               int64_t{device},
               times.events,
               span_ns,
               times.busy.total_ns,
               span_ns - times.busy.total_ns,
               compute_ns,
               comm_ns,
               compute_ns - times.kernels.total_ns + comm_ns,
               times.transfers.total_ns,
               ratio(times.busy.total_ns, span_ns),
               std::move(gaps),
               part.file};
  row.label = part.rank ? fmt::format("rank {}, device {}", *part.rank, device)
                        : fmt::format("device {}", device);
  return row;
}

class GpuView : public ViewOfParts<GpuPart> {
 public:
  void begin_process(const Process& process) override {
    part_ = {};
    gaps_ = {};
    communication_.emplace(process);
    has_devices_ = process.has_devices;
  }

  void on_span(const Event& span) override {
    if (has_devices_) gaps_.add_span(span);
  }

  void on_slice(const Event& slice) override {
    if (has_devices_) gaps_.add_slice(slice);
  }

  void on_work(const Event& work) override {
    DeviceTimes& times = part_.devices[work.work.device];
    if (times.events++ == 0) {
      times.start_ns = work.start_ns;
    } else if (work.start_ns > times.busy.until_ns) {
      gaps_.add_gap(times.busy.until_ns, work);
    }
    times.busy.add(work.start_ns, work.end_ns);
    if (work.kind == EventKind::kKernel) {
      times.kernels.add(work.start_ns, work.end_ns);
      const bool communicates = communication_ && communication_->contains(work);
      (communicates ? times.communication : times.compute).add(work.start_ns, work.end_ns);
    } else {
      times.transfers.add(work.start_ns, work.end_ns);
    }
    int64_t idle_since_ns = INT64_MAX;
    for (const auto& entry : part_.devices) {
      idle_since_ns = std::min(idle_since_ns, entry.second.busy.until_ns);
    }
    gaps_.forget_until(idle_since_ns);
  }

  void end_process(const Process& process) override {
    if (part_.devices.empty()) return;
    const ModuleTree tree(process);
    for (auto& [device, times] : part_.devices) times.gaps = gaps_.of(device, process, tree);
    part_.rank = process.rank;
    part_.file = process.file;
    parts_.push_back(std::move(part_));
  }

  void finish(const Totals& totals, Report& report) override {
    Table& table = report.table;
    table.columns = {{"rank", "", Unit::kCount},
                     {"device", "Device"},
                     {"events", "Events", Unit::kCount, 4},
                     {"span_ns", "Span", Unit::kNs, 2},
                     {"busy_ns", "Busy", Unit::kNs},
                     {"idle_ns", "Idle", Unit::kNs},
                     {"compute_ns", "Compute", Unit::kNs},
                     {"comm_ns", "Comm", Unit::kNs},
                     {"overlap_ns", "Overlap", Unit::kNs, 1},
                     {"copy_ns", "Copies", Unit::kNs, 3},
                     {"busy_share", "Use", Unit::kShare, 0, true},
                     {"gaps"},
                     {"file"}};
    std::stable_sort(parts_.begin(), parts_.end(),
                     [](const GpuPart& a, const GpuPart& b) { return a.rank < b.rank; });
    for (size_t i = 0; i < parts_.size(); ++i) {
      const GpuPart& part = parts_[i];
      const bool has_twin = (i > 0 && parts_[i - 1].rank == part.rank) ||
                            (i + 1 < parts_.size() && parts_[i + 1].rank == part.rank);
      for (const auto& [device, times] : part.devices) {
        Row& row = table.rows.emplace_back(device_row(part, device, times));
        if (has_twin) row.details.insert(row.details.begin(), "In " + part.file);
      }
    }
    if (table.rows.empty()) report.warnings.push_back(no_device_work(totals));
  }

 private:
  GpuPart part_;
  IdleGaps gaps_;
  std::optional<CommunicationKernels> communication_;
  bool has_devices_ = false;
};

}  // namespace

std::unique_ptr<MergingView> make_gpu_view(const Query& /*query*/) {
  return std::make_unique<GpuView>();
}

}  // namespace opscope::views
