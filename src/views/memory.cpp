// Who holds the memory at its peak, and does it leak?
#include <fmt/format.h>

#include "findings/sentences.h"
#include "model/units.h"
#include "views/columns.h"
#include "views/concatenation.h"
#include "views/views.h"

namespace opscope::views {
namespace {

using analysis::DeviceMemory;

constexpr size_t kMostPeaksShown = 12;

void add_live_at_peak(const DeviceMemory& memory, bool is_routine, Table& table) {
  std::vector<std::pair<analysis::CodeRegion, int64_t>> regions(memory.live_at_peak.begin(),
                                                                memory.live_at_peak.end());
  std::ranges::stable_sort(regions, std::greater(), [](auto& it) { return it.second; });
  for (const auto& [region, bytes] : regions) {
    const std::string name = findings::region_name(region);
    table.rows.push_back(
        {.cells = {region.kind == analysis::RegionKind::kModule ? region.path : name, region.root,
                   region.type, findings::torch_device_name(memory.device), memory.rank, memory.pid,
                   bytes, ratio(bytes, memory.peak_bytes)},
         .label = name,
         .is_routine = is_routine});
  }
}

List step_peak_cells(const DeviceMemory& memory, size_t index) {
  const analysis::StepMemory step = memory.steps[index];
  return {step.step,       findings::torch_device_name(memory.device),
          memory.rank,     memory.pid,
          step.peak_bytes, step.end_bytes};
}

void add_shown_peaks(const DeviceMemory& memory, Table& peaks) {
  const size_t count = memory.steps.size();
  if (count == 0) return;
  const size_t stride = (count + kMostPeaksShown - 1) / kMostPeaksShown;
  for (size_t i = 0; i + 1 < count; i += stride) peaks.rows.push_back({step_peak_cells(memory, i)});
  peaks.rows.push_back({step_peak_cells(memory, count - 1)});
}

Fields leak_fields(const DeviceMemory& memory, const analysis::MemoryLeak& leak,
                   const std::string& sentence) {
  return {{"device", findings::torch_device_name(memory.device)},
          {"pid", memory.pid},
          {"path", findings::leak_allocator(leak)},
          {"bytes_per_step", static_cast<int64_t>(leak.bytes_per_step)},
          {"share", ratio(leak.bytes, memory.peak_bytes)},
          {"evidence", sentence}};
}

void warn_of_missing_memory(const analysis::Overview& overview, bool is_empty, Report& report) {
  if (overview.has_memory && overview.lost[Loss::kDroppedChunks] != 0) {
    report.warnings.emplace_back(
        "Blocks allocated in the dropped part of the run are missing from these figures: record "
        "with --keep 0.");
  }
  if (is_empty && overview.has_memory) {
    report.warnings.emplace_back("No tensor was live in the recorded steps.");
  } else if (is_empty) {
    report.warnings.emplace_back(
        overview.is_imported ? "This trace holds no allocations: have torch.profiler record with "
                               "profile_memory=True."
                             : "This recording holds no allocations: record with --memory.");
  }
}

}  // namespace

void show_memory(const Results& results, Report& report) {
  const auto stats = results.share<analysis::MemoryStats>();
  const Column pid{"pid", stats->has_several_processes() ? "Pid" : ""};
  Table& table = report.table;
  table.columns = {{"path", "Allocated by"},
                   {"root"},
                   {"type", "Type", Unit::kText, 1},
                   {"device", "Device"},
                   {"rank"},
                   pid,
                   {"live_at_peak_bytes", "Live at peak", Unit::kBytes},
                   share_column()};
  Table peaks{.title = "Peak of each step",
              .columns = {{"step", "Step"},
                          {"device", "Device"},
                          {"rank"},
                          pid,
                          {"peak_bytes", "Peak", Unit::kBytes},
                          {"end_bytes", "At its end", Unit::kBytes}},
              .key = "step_peaks"};
  Concatenation<DeviceMemory> steps;
  List leaks;
  int64_t highest_bytes = 0;
  for (const auto& it : stats->devices) highest_bytes = std::max(highest_bytes, it.peak_bytes);
  uint64_t minor_workers = 0;
  for (const DeviceMemory& memory : stats->devices) {
    // Each epoch starts new DataLoader workers, whose rows would bury the model's.
    const bool is_minor = !memory.takes_steps && memory.peak_bytes < highest_bytes / 10;
    minor_workers += is_minor ? 1 : 0;
    add_live_at_peak(memory, is_minor, table);
    if (is_minor) continue;
    add_shown_peaks(memory, peaks);
    steps.add(memory, memory.steps.size());
    const std::string device = findings::describe_device(*stats, memory);
    table.notes.push_back(fmt::format("The peak on {} was {}.", device,
                                      format_bytes(static_cast<double>(memory.peak_bytes))));
    if (!memory.leak) continue;
    table.notes.push_back(findings::describe_leak(device, *memory.leak));
    leaks.emplace_back(leak_fields(memory, *memory.leak, table.notes.back()));
  }
  if (minor_workers != 0) {
    table.notes.push_back(
        fmt::format("Only JSON and CSV list {} with under a tenth of the highest peak.",
                    count_of(minor_workers, "worker")));
  }
  report.facts.emplace_back("leaks", std::move(leaks));
  peaks.all_rows = {steps.size(), [stats, steps](size_t index) {
                      return std::apply(step_peak_cells, steps.find(index));
                    }};
  if (!peaks.rows.empty()) report.excerpts.push_back(std::move(peaks));
  warn_of_missing_memory(results.overview(), stats->devices.empty(), report);
}

}  // namespace opscope::views
