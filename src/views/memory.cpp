#include "views/memory.h"

#include <fmt/format.h>

#include <utility>

#include "model/module_tree.h"
#include "views/modules.h"
#include "views/overview.h"
#include "views/parts.h"
#include "views/statistics.h"
#include "views/units.h"

namespace opscope::views {
namespace {

// Who holds a block: one of these, or else a context's number plus kFirstModuleHolder.
enum Holder : uint8_t { kPredates, kLoader, kOptimizerState, kNoModuleHolder };
constexpr size_t kFirstModuleHolder = kNoModuleHolder;

constexpr size_t kStepsBeforeLeak = 2;  // Gradients and the optimizer's state appear in these.
constexpr size_t kFewestLeakingSteps = 3;
constexpr int64_t kSmallestLeakBytes = 64 << 10;
constexpr size_t kMostPeaksShown = 12;

size_t holder_of(const Event& change) {
  if (change.memory.predates) return kPredates;
  if (change.context != kOutside) return kFirstModuleHolder + change.context;
  if (change.activity == Activity::kData) return kLoader;
  return change.activity == Activity::kOptimizer ? kOptimizerState : kNoModuleHolder;
}

struct StepMemory {
  uint64_t step = 0;
  int64_t peak_bytes = 0;
  int64_t end_bytes = 0;

  void serialize(auto& archive) { archive(step, peak_bytes, end_bytes); }
};

/// Follows one device. Finding who held what at the peak costs a constant time for each change.
struct MemoryLedger {
  struct Account {
    int64_t live_bytes = 0;
    int64_t at_peak_bytes = 0;  // Valid if `peak` is the current one; if not, live_bytes is.
    uint64_t peak = 0;
  };

  std::vector<Account> accounts;  // By holder.
  int64_t live_bytes = 0;
  int64_t peak_bytes = 0;
  int64_t step_peak_bytes = 0;
  uint64_t peaks = 0;
  std::vector<StepMemory> steps;
  std::vector<Account> early;  // At the ends of an early step and of the latest.
  std::vector<Account> late;

  void note_level() {
    step_peak_bytes = std::max(step_peak_bytes, live_bytes);
    if (live_bytes <= peak_bytes) return;
    peak_bytes = live_bytes;
    ++peaks;
  }

  void apply(const Event& change) {
    if (change.memory.reported) note_level();
    Account& account = grown_to(accounts, holder_of(change));
    if (std::exchange(account.peak, peaks) != peaks) account.at_peak_bytes = account.live_bytes;
    account.live_bytes += change.memory.bytes;
    live_bytes = change.memory.live_bytes;
    if (change.memory.reported) note_level();
  }

  void end_step(const Event& step) {
    note_level();
    const int64_t step_bytes = std::exchange(step_peak_bytes, 0);
    if (!step.step_info.complete) return;
    steps.push_back({step.step, step_bytes, live_bytes});
    (steps.size() == kStepsBeforeLeak ? early : late) = accounts;
  }

  /// By how much the live bytes grew, if they did in nearly every step.
  [[nodiscard]] int64_t leaked_bytes() const {
    if (steps.size() < kStepsBeforeLeak + kFewestLeakingSteps) return 0;
    size_t rises = 0;
    for (size_t i = kStepsBeforeLeak; i < steps.size(); ++i) {
      rises += steps[i].end_bytes > steps[i - 1].end_bytes ? 1 : 0;
    }
    const int64_t growth = steps.back().end_bytes - steps[kStepsBeforeLeak - 1].end_bytes;
    const bool is_steady = ratio(rises, steps.size() - kStepsBeforeLeak) >= 0.8;
    return is_steady && growth >= kSmallestLeakBytes ? growth : 0;
  }
};

struct DeviceMemory {
  std::string process;
  uint64_t pid = 0;
  std::optional<uint64_t> rank;
  std::string device;
  int64_t peak_bytes = 0;
  bool takes_steps = false;
  std::map<std::array<std::string, 3>, int64_t> holders = {};  // By root, path and type.
  std::vector<StepMemory> steps = {};
  int64_t leaked_bytes = 0;
  std::string leaker = {};

  void serialize(auto& archive) {
    archive(process, pid, rank, device, peak_bytes, takes_steps, holders, steps, leaked_bytes,
            leaker);
  }
};

std::array<std::string, 3> holder_name(size_t holder, const ModuleTree& tree) {
  constexpr std::array kLabels = {kPredatesLabel, kDataLabel, kOptimizerLabel, kOutsideLabel};
  if (holder < kLabels.size()) return {"", std::string(kLabels.at(holder)), ""};
  const auto context = static_cast<ContextIndex>(holder - kFirstModuleHolder);
  const ModuleTree::Node& node = tree.nodes()[tree.node_of(context)];
  return {node.root, node.path, node.type};
}

class MemoryView : public ViewOfParts<DeviceMemory> {
 public:
  void on_memory(const Event& change) override { ledgers_[change.memory.device].apply(change); }

  void on_step(const Event& step) override {
    for (auto& entry : ledgers_) entry.second.end_step(step);
  }

  void end_process(const Process& process) override;
  void finish(const Totals& totals, Report& report) override;

 private:
  std::map<int32_t, MemoryLedger, std::greater<>> ledgers_;  // Accelerators first.
};

void MemoryView::end_process(const Process& process) {
  const ModuleTree tree(process);
  for (auto& [device, ledger] : std::exchange(ledgers_, {})) {
    if (ledger.peak_bytes == 0) continue;
    DeviceMemory part{describe(process), process.pid,
                      process.rank,      device == kCpu ? "cpu" : fmt::format("cuda:{}", device),
                      ledger.peak_bytes, takes_steps(process)};
    if (part.takes_steps) part.leaked_bytes = ledger.leaked_bytes();
    int64_t most_growth = 0;
    for (size_t holder = 0; holder < ledger.accounts.size(); ++holder) {
      const MemoryLedger::Account& account = ledger.accounts[holder];
      const auto name = holder_name(holder, tree);
      const int64_t bytes =
          account.peak == ledger.peaks ? account.at_peak_bytes : account.live_bytes;
      if (bytes != 0) part.holders[name] += bytes;
      const int64_t growth =
          grown_to(ledger.late, holder).live_bytes - grown_to(ledger.early, holder).live_bytes;
      if (growth > most_growth) part.leaker = name[1].empty() ? name[0] : name[1];
      most_growth = std::max(most_growth, growth);
    }
    if (part.takes_steps) part.steps = std::move(ledger.steps);
    parts_.push_back(std::move(part));
  }
}

void add_step_peaks(const DeviceMemory& part, Table& peaks) {
  const size_t stride = (part.steps.size() + kMostPeaksShown - 1) / kMostPeaksShown;
  for (size_t i = 0; i < part.steps.size(); ++i) {
    const StepMemory& step = part.steps[i];
    peaks.rows.push_back({.cells = {step.step, part.device, cell_of(part.rank), part.pid,
                                    step.peak_bytes, step.end_bytes},
                          .is_routine = i % stride != 0 && i + 1 != part.steps.size()});
  }
}

void MemoryView::finish(const Totals& totals, Report& report) {
  const bool has_several = std::any_of(parts_.begin(), parts_.end(),
                                       [&](auto& part) { return part.pid != parts_[0].pid; });
  const Column pid{"pid", has_several ? "Pid" : ""};
  Table& table = report.table;
  table.columns = {{"path", "Allocated by"},
                   {"root"},
                   {"type", "Type", Unit::kText, 1},
                   {"device", "Device"},
                   {"rank"},
                   pid,
                   {"live_at_peak_bytes", "Live at peak", Unit::kBytes},
                   {"share", "Share", Unit::kShare, 0, true}};
  Table peaks{.title = "Peak of each step",
              .columns = {{"step", "Step"},
                          {"device", "Device"},
                          {"rank"},
                          pid,
                          {"peak_bytes", "Peak", Unit::kBytes, 0},
                          {"end_bytes", "At its end", Unit::kBytes}},
              .key = "step_peaks"};
  List leaks;
  int64_t highest_bytes = 0;
  for (const DeviceMemory& part : parts_) highest_bytes = std::max(highest_bytes, part.peak_bytes);
  uint64_t minor_parts = 0;
  for (const DeviceMemory& part : parts_) {
    // Each epoch starts new DataLoader workers, whose rows would bury the model's.
    const bool is_minor = !part.takes_steps && part.peak_bytes < highest_bytes / 10;
    minor_parts += is_minor ? 1 : 0;
    Table holders{.columns = table.columns};
    for (const auto& [name, bytes] : part.holders) {
      holders.rows.push_back({.cells = {name[1], name[0], name[2], part.device, cell_of(part.rank),
                                        part.pid, bytes, ratio(bytes, part.peak_bytes)},
                              .label = name[1].empty() ? name[0] : name[1],
                              .is_routine = is_minor});
    }
    holders.sort_by("live_at_peak_bytes");
    std::move(holders.rows.begin(), holders.rows.end(), std::back_inserter(table.rows));
    if (is_minor) continue;
    add_step_peaks(part, peaks);
    const std::string place = part.device + (has_several ? " of " + part.process : "");
    table.notes.push_back(fmt::format("The peak on {} was {}.", place,
                                      format_bytes(static_cast<double>(part.peak_bytes))));
    if (part.leaked_bytes == 0) continue;
    const double bytes_a_step = ratio(part.leaked_bytes, part.steps.size() - kStepsBeforeLeak);
    table.notes.push_back(fmt::format(
        "Memory on {} grows by {} a step, which looks like a leak. Most of it was allocated by {}.",
        place, format_bytes(bytes_a_step), part.leaker));
    leaks.emplace_back(Fields{{"device", part.device},
                              {"pid", part.pid},
                              {"path", part.leaker},
                              {"bytes_per_step", static_cast<int64_t>(bytes_a_step)},
                              {"share", ratio(part.leaked_bytes, part.peak_bytes)},
                              {"evidence", table.notes.back()}});
  }
  if (minor_parts != 0) {
    table.notes.push_back(
        fmt::format("Only JSON and CSV list {} with under a tenth of the highest peak.",
                    count_of(minor_parts, "worker")));
  }
  report.facts.emplace_back("leaks", std::move(leaks));
  if (!peaks.rows.empty()) report.excerpts.push_back(std::move(peaks));
  if (totals.has_memory && report.lost.contains("dropped_chunks")) {
    report.warnings.emplace_back(
        "Blocks allocated in the dropped part of the run are missing from these figures: record "
        "with --keep 0.");
  }
  if (!parts_.empty()) return;
  if (totals.has_memory) {
    report.warnings.emplace_back("No tensor was live in the recorded steps.");
  } else {
    report.warnings.emplace_back(
        totals.is_imported ? "This trace holds no allocations: have torch.profiler record with "
                             "profile_memory=True."
                           : "This recording holds no allocations: record with --memory.");
  }
}

}  // namespace

std::unique_ptr<MergingView> make_memory_view(const Query& /*query*/) {
  return std::make_unique<MemoryView>();
}

}  // namespace opscope::views
