// How far from the machine's limit is each operator and module?
#include <fmt/format.h>

#include "analysis/peaks.h"
#include "findings/steady_step.h"
#include "model/units.h"
#include "views/columns.h"
#include "views/views.h"

namespace opscope::views {
namespace {

using analysis::Peaks;
using analysis::RooflineWork;

constexpr size_t kRooflineRowsShown = 20;
// Dispatching an operator or launching a kernel takes about as long.
constexpr double kShortCallNs = 10'000;

/// The least time that some work can take.
struct Roof {
  analysis::WorkAmount amount;
  double compute_ns = 0;  // Of the calls that compute bounds.
  double memory_ns = 0;
  bool has_bytes = true;
  bool has_peaks = true;

  Roof(const RooflineWork& work, const Peaks& peaks) {
    for (const auto& [key, it] : work.amounts) {
      amount += it;
      const double flops_per_s = peaks.flops_per_s_of(key.first);
      has_bytes &= it.flops == 0 || it.bytes != 0;
      has_peaks &= peaks.bytes_per_s != 0 && (it.flops == 0 || flops_per_s != 0);
      const double computing_ns = 1e9 * ratio(it.flops, flops_per_s);
      const double moving_ns = 1e9 * ratio(it.bytes, peaks.bytes_per_s);
      (computing_ns > moving_ns ? compute_ns : memory_ns) += std::max(computing_ns, moving_ns);
    }
  }
};

JsonValue whole_cell(bool is_known, double number) {
  return is_known && number < 0x1p63 ? JsonValue(int64_t{std::llround(number)}) : JsonValue();
}

Row roofline_row(const std::string& name, const RooflineWork& work, const Peaks& peaks,
                 bool on_gpu) {
  analysis::RooflineTimes all = work.counted;
  all += work.uncounted;
  const double ns = on_gpu ? work.counted.device_ns : work.counted.host_ns;
  const double all_ns = on_gpu ? all.device_ns : all.host_ns;
  const Roof roof(work, peaks);
  const auto [flops, bytes] = roof.amount;
  const bool has_bytes = roof.has_bytes && bytes != 0;
  const bool has_roof = roof.has_peaks && flops + bytes != 0 && ns != 0;
  // Data that is in a cache moves faster than the memory's peak.
  const double least_ns = std::min(ns, roof.compute_ns + roof.memory_ns);
  const bool is_dispatch = all_ns < kShortCallNs * all.calls && 2 * least_ns <= all_ns;
  JsonValue bound;
  if (has_roof) bound = std::string(roof.compute_ns > roof.memory_ns ? "compute" : "memory");
  if (is_dispatch) bound = std::string("dispatch");
  return {.cells = {name, whole_cell(true, all.calls), whole_cell(true, all_ns),
                    whole_cell(true, all_ns - ns), whole_cell(flops != 0, flops),
                    whole_cell(has_bytes, bytes),
                    known_if(has_bytes && flops != 0, ratio(flops, bytes)),
                    known_if(flops != 0 && ns != 0, 1e9 * ratio(flops, ns)), std::move(bound),
                    known_if(has_roof, ratio(least_ns, ns)), whole_cell(has_roof, ns - least_ns)},
          .weight = std::llround(all_ns)};
}

Table roofline_table(const std::map<std::string, RooflineWork>& all, Column name,
                     const Peaks& peaks, bool on_gpu, const std::string& sort) {
  Table table{.columns = {std::move(name),
                          {"calls", "Calls", Unit::kCount, 3},
                          {"time_ns", on_gpu ? "GPU" : "Time", Unit::kNs},
                          {"uncounted_ns", "", Unit::kNs},
                          {"flops", "FLOPs", Unit::kFlops, 2},
                          {"bytes", "Moved", Unit::kBytes, 2},
                          {"intensity", "FLOP/B", Unit::kDecimal, 1},
                          {"flops_per_s", "Achieved", Unit::kFlopRate, 4},
                          {"bound", "Bound"},
                          {"attainable_share", "Of peak", Unit::kShare, 0, true},
                          {"excess_ns", "Excess", Unit::kNs}}};
  for (const auto& [label, work] : all)
    table.rows.push_back(roofline_row(label, work, peaks, on_gpu));
  table.sort_by("time");
  if (!sort.empty()) table.sort_by(sort);  // Now, since it decides which rows people see.
  if (table.rows.size() <= kRooflineRowsShown) return table;
  for (Row& row : std::span(table.rows).subspan(kRooflineRowsShown)) row.is_routine = true;
  table.notes.push_back(fmt::format("These are {} of {} rows. JSON holds them all.",
                                    kRooflineRowsShown, table.rows.size()));
  return table;
}

void add_peaks(const analysis::RooflineStats& stats, const Peaks& peaks, Report& report) {
  std::set<std::string> dtypes;
  for (const auto& entry : stats.operators) {
    for (const auto& [key, amount] : entry.second.amounts) {
      if (amount.flops != 0) dtypes.insert(key.first);
    }
  }
  Fields rates;
  std::vector<std::string> known;
  std::vector<std::string> unknown;
  for (const std::string& dtype : dtypes) {
    const double rate = peaks.flops_per_s_of(dtype);
    if (rate == 0) {
      unknown.push_back(dtype + " (--peak-tflops)");
      continue;
    }
    rates.emplace_back(dtype, rate);
    known.push_back(fmt::format("{}/s in {}", format_flops(rate), dtype));
  }
  if (peaks.bytes_per_s == 0) {
    unknown.emplace_back("memory (--peak-bandwidth)");
  } else {
    known.push_back(fmt::format("{:.0f} GB/s of memory", peaks.bytes_per_s / 1e9));
  }
  report.facts = {{"device", known_if(!peaks.device.empty(), peaks.device)},
                  {"peak_flops_per_s", std::move(rates)},
                  {"peak_bytes_per_s", known_if(peaks.bytes_per_s != 0, peaks.bytes_per_s)}};
  const std::string device = peaks.device.empty() ? "the trace's device" : peaks.device;
  if (!known.empty()) {
    report.table.notes.push_back(fmt::format("Peaks of {} ({}): {}.", device,
                                             peaks.origin.empty() ? "given" : peaks.origin,
                                             fmt::join(known, ", ")));
  }
  if (!unknown.empty()) {
    report.warnings.push_back(
        fmt::format("The peak of {} is not known for {}, so some rows have no limit.", device,
                    fmt::join(unknown, " and ")));
  }
  if (peaks.is_assumed) {
    report.table.notes.emplace_back(
        "The trace does not name its CPU, so these are the peaks of this machine. Give others with "
        "--peak-tflops and --peak-bandwidth.");
  }
}

}  // namespace

void show_roofline(const Results& results, Report& report) {
  const auto& stats = results.get<analysis::RooflineStats>();
  const analysis::Overview& overview = results.overview();
  const bool on_gpu = stats.has_device_work;
  const Peaks peaks = stats.operators.empty() ? Peaks()
                                              : analysis::find_peaks(overview, results.options,
                                                                     {on_gpu, stats.has_tf32});
  const std::string& sort = results.options.sort;
  report.table = roofline_table(stats.operators, {"name", "Operator"}, peaks, on_gpu, sort);
  if (stats.operators.empty()) {
    report.warnings.emplace_back(
        overview.level >= Level::kShapes ? "No operator was recorded in these steps."
        : overview.is_imported
            ? "This trace holds no arguments: have torch.profiler record with record_shapes=True."
            : "This recording holds no arguments: record with --level shapes.");
    return;
  }
  add_peaks(stats, peaks, report);
  Table& modules = report.excerpts.emplace_back(
      roofline_table(stats.modules, module_column(overview, "name"), peaks, on_gpu, sort));
  modules.key = "modules";
}

void add_flop_utilization(const Results& results, Report& report) {
  const auto& patterns = results.get<analysis::PatternStats>();
  const findings::SteadyStep step(results);
  const Peaks peaks =
      patterns.steady.flops.empty()
          ? Peaks()
          : analysis::find_peaks(
                results.overview(), results.options,
                {step.on_gpu, patterns[analysis::Pattern::kTf32Products].calls != 0, false, false});
  double flops = 0;
  double least_ns = 0;
  bool is_known = step.ns != 0 && !patterns.steady.flops.empty();
  for (const auto& [dtype, sum] : patterns.steady.flops) {
    flops += ratio(sum, patterns.steady.steps);
    least_ns += 1e9 * ratio(ratio(sum, patterns.steady.steps), peaks.flops_per_s_of(dtype));
    is_known &= peaks.flops_per_s_of(dtype) != 0;
  }
  // Such as those that a CUDA graph replays.
  is_known &= patterns[analysis::Pattern::kUncountedProducts].device_ns <= 0.02 * step.ns;
  report.facts.emplace_back("flop_utilization", known_if(is_known, ratio(least_ns, step.ns)));
  if (!is_known) return;
  report.table.notes.push_back(fmt::format(
      "Model FLOP utilisation is {}: {} a step, on {} with a peak of {}/s. See {}",
      format_share(ratio(least_ns, step.ns)), format_flops(flops),
      peaks.device.empty() ? "a device" : peaks.device, format_flops(1e9 * flops / least_ns),
      findings::view_options(results.options, "roofline")));
}

}  // namespace opscope::views
