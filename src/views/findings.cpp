#include "views/findings.h"

#include <fmt/format.h>

#include <algorithm>

#include "views/units.h"

namespace opscope::views {
namespace {

constexpr size_t kMostFindings = 5;
// The shares of the time from which each thing is worth a finding.
constexpr double kInputBoundShare = 0.15;
constexpr double kSlowStepsShare = 0.02;
constexpr double kGcShare = 0.05;
constexpr double kCompileShare = 0.05;
constexpr double kOutsideShare = 0.25;
constexpr double kGpuBoundShare = 0.8;
constexpr double kSyncBoundShare = 0.1;
constexpr double kSmallestLeakShare = 0.01;  // Of the peak.

struct Finding {
  std::string kind;
  std::string text;
  double share = 0;
  std::string advice;
  std::string view;
  std::string subject = {};
  bool is_alarm = true;  // If not, it only says where the time goes.
};

std::optional<Cells> largest_row(const Table& table, std::string_view key) {
  const Row* best = nullptr;
  for (const Row& row : table.rows) {
    if (row.stays_last) continue;
    if (best == nullptr || Cells{table, row}.number(key) > Cells{table, *best}.number(key))
      best = &row;
  }
  return best != nullptr ? std::optional<Cells>({table, *best}) : std::nullopt;
}

std::string advice_for_cause(const std::string& cause) {
  if (cause == "gc") {
    return "Call gc.freeze() once the model is built, or gc.disable() and collect when it suits.";
  }
  if (cause == "data") {
    return "If these steps start an epoch, set persistent_workers=True; if not, look for slow "
           "samples.";
  }
  if (cause == "shape") return "See their inputs in --view steps, and pad or bucket the batches.";
  if (cause == "compile") return "See the reasons in --view compiles.";
  return "See what ran in one with --view ops --steps A:B.";
}

class Investigator {
 public:
  Investigator(const Evidence& evidence, const Totals& totals, const Report& whole)
      : evidence_(evidence),
        totals_(totals),
        total_ns_(std::max(field(evidence.modules.facts, "total_ns").number(),
                           static_cast<double>(whole.wall_ns))) {
    find_data();
    find_slow_steps();
    find_gc();
    find_compiles();
    find_leak();
    find_device_bound();
    find_straggler();
    find_module();
    find_operator();
    find_outside();
  }

  std::vector<Finding> findings;

 private:
  [[nodiscard]] double step_fact(std::string_view key) const {
    return field(evidence_.slow_steps.facts, key).number();
  }

  [[nodiscard]] bool has_found(std::string_view kind) const {
    return std::any_of(findings.begin(), findings.end(), [&](auto& it) { return it.kind == kind; });
  }

  void find_data() {
    const double share = step_fact("data_share");
    // While the GPU stays busy, the wait is hidden behind its work.
    if (share < kInputBoundShare ||
        field(evidence_.stalls.facts, "busy_share").number() >= kGpuBoundShare) {
      return;
    }
    const double busy = step_fact("worker_busy_share");
    std::string workers;
    std::string advice =
        "Give the DataLoader workers (num_workers), or make a sample cheaper to load.";
    if (step_fact("workers") > 0) {
      workers = fmt::format(", and its workers were busy {} of theirs", format_share(busy));
      advice = busy > 0.5 ? "Raise num_workers, or make a sample cheaper to load."
                          : "The workers are often idle: set persistent_workers=True, or raise "
                            "prefetch_factor.";
    }
    findings.push_back(
        {"data",
         fmt::format(
             "The loop is input-bound: it waited for data from the DataLoader {} of the time{}.",
             format_share(share), workers),
         share, advice, "steps"});
  }

  void find_slow_steps() {
    const Table& table = evidence_.slow_steps.table;
    std::map<std::string, std::pair<double, Table>> by_cause;
    for (const Row& row : table.rows) {
      auto& [excess_ns, steps] = by_cause[Cells{table, row}.text("cause")];
      excess_ns += Cells{table, row}.number("excess");
      steps.columns = table.columns;
      steps.rows.push_back(row);
    }
    for (const auto& [cause, found] : by_cause) {
      const double share = ratio(found.first, step_fact("steady_ns"));
      const auto worst = largest_row(found.second, "excess");
      // Data and compilations have findings of their own.
      if (!worst || share < kSlowStepsShare || cause == "compile" || has_found(cause)) continue;
      const std::string step = fmt::format("{:.0f}", worst->number("step"));
      findings.push_back(
          {cause == "gc" ? "gc" : "slow_steps",
           fmt::format(
               "{} ran slow because of {}, which cost {} of the time. Step {} took {} against "
               "a median of {}.",
               count_of(found.second.rows.size(), "step"),
               cause == "gc" ? "garbage collection (gc)" : cause, format_share(share), step,
               format_ns(worst->number("wall")), format_ns(step_fact("median_ns"))),
           share, advice_for_cause(cause), "steps", step});
    }
  }

  void find_gc() {
    const double share = step_fact("gc_share");
    if (share < kGcShare || share * step_fact("steady_ns") < 1e7 || has_found("gc")) return;
    findings.push_back({"gc",
                        fmt::format("Python's garbage collection (gc) took {} of the steps' time.",
                                    format_share(share)),
                        share, advice_for_cause("gc"), "steps"});
  }

  void find_compiles() {
    const Table& table = evidence_.compiles.table;
    double ns = 0;
    size_t repeats = 0;
    std::string advice =
        "It is paid once: keep the compiler's cache between runs, and see the "
        "phases in --view compiles.";
    std::string marks;
    for (const Row& row : table.rows) {
      const Cells cells{table, row};
      ns += cells.number("total");
      repeats += cells.text("reason").empty() ? 0 : 1;
      if (!cells.text("advice").empty()) marks = cells.text("advice");
    }
    const double share = std::min(1.0, ratio(ns, total_ns_));
    if (share < kCompileShare) return;
    if (repeats != 0) advice = marks.empty() ? advice_for_cause("compile") : marks;
    findings.push_back(
        {"compile",
         fmt::format("{} took {}, {} of the time{}.", count_of(table.rows.size(), "compilation"),
                     format_ns(ns), format_share(share),
                     repeats == 0 ? "" : fmt::format(", with {}", count_of(repeats, "recompile"))),
         share, advice, "compiles"});
  }

  void find_leak() {
    const Value leaks = field(evidence_.memory.facts, "leaks");
    for (const Value& value : std::get<List>(leaks.base())) {
      const auto& leak = std::get<Fields>(value.base());
      const double share = field(leak, "share").number();
      if (share < kSmallestLeakShare || has_found("leak")) continue;
      findings.push_back({"leak", field(leak, "evidence").text(), share,
                          "Look for tensors kept from step to step, such as losses stored without "
                          ".item() or .detach().",
                          "memory", field(leak, "path").text()});
    }
  }

  void find_device_bound() {
    const Fields& facts = evidence_.stalls.facts;
    if (facts.empty()) return;
    const double busy = field(facts, "busy_share").number();
    const std::string load = fmt::format("the GPU was busy {} of the time", format_share(busy));
    const auto wait = largest_row(evidence_.stalls.table, "total");
    if (busy >= kGpuBoundShare) {
      findings.push_back({"gpu_bound", fmt::format("The job is bound by the GPU: {}.", load), busy,
                          "Only less GPU work helps: see --view kernels, and --view gpu for how "
                          "much of it is communication.",
                          "kernels", "", false});
    } else if (has_found("data") && 2 * step_fact("data_share") >= 1 - busy) {
      findings.front().text += fmt::format(" The job is bound by data: {}.", load);
    } else if (wait && field(facts, "wait_share").number() >= kSyncBoundShare) {
      const auto part = [&](std::string_view word, std::string_view key) {
        return wait->text(key).empty() ? "" : fmt::format(" {} {}", word, wait->text(key));
      };
      findings.push_back(
          {"sync_bound",
           fmt::format("The job is bound by synchronisation: {}, and idles after each wait for it. "
                       "The CPU waited longest in {}{}{}: {} in {}.",
                       load, wait->text(wait->text("name").empty() ? "call" : "name"),
                       part("in module", "module"), part("at", "source"),
                       format_ns(wait->number("total")),
                       count_of(static_cast<uint64_t>(wait->number("calls")), "call")),
           1 - busy,
           "Keep values on the GPU, and read them less often. --view stalls lists every wait.",
           "stalls", wait->text("name")});
    } else {
      findings.push_back(
          {"launch_bound",
           fmt::format(
               "The job is bound by launches: {}, in pieces of {} on average, and waits for "
               "the CPU.",
               load, format_ns(field(facts, "mean_work_ns").number())),
           1 - busy,
           "Use larger batches, torch.compile or CUDA graphs. --view gpu shows what the CPU did "
           "meanwhile.",
           "gpu"});
    }
  }

  void find_straggler() {
    const Table& table = evidence_.ranks.table;
    for (const Row& row : table.rows) {
      const Cells rank{table, row};
      if (rank.number("straggler") == 0) continue;
      findings.push_back(
          {"straggler", table.notes.front(), ratio(rank.number("late"), rank.number("step")),
           "Every rank waits for it. Compare it with the others in --view ranks.", "ranks"});
    }
  }

  void find_module() {
    const auto module = largest_row(evidence_.modules.table, "self");
    if (!module) return;
    const std::string name = module->text(module->text("path").empty() ? "root" : "path");
    const double share = ratio(module->number("self"), total_ns_);
    findings.push_back(
        {"module",
         fmt::format("Module {} ({}) has the most {}time of its own: {}, {} of the total.", name,
                     module->text("type"), totals_.has_devices ? "CPU " : "",
                     format_ns(module->number("self")), format_share(share)),
         share, fmt::format("See what it runs with --view ops --module {}", name), "modules", name,
         false});
  }

  void find_operator() {
    const bool on_device = !evidence_.stalls.facts.empty();
    const std::string_view key = on_device ? "device" : "self";
    const auto op = largest_row(evidence_.ops.table, key);
    if (!op || op->number(key) == 0 || totals_.level < Level::kOps) return;
    if (has_found("data") && op->text("name").starts_with("enumerate(DataLoader)")) return;
    // Threads and workers together may be busy for longer than the run took.
    const double share =
        std::min(on_device ? 1 : op->number("share"), ratio(op->number(key), total_ns_));
    findings.push_back(
        {"operator",
         fmt::format("{} has the most {} time: {} in {}, {} of the total.", op->text("name"),
                     on_device ? "GPU" : "self", format_ns(op->number(key)),
                     count_of(static_cast<uint64_t>(op->number("calls")), "call"),
                     format_share(share)),
         share,
         totals_.level == Level::kShapes
             ? "See its arguments and lines in --view calls."
             : "Compare its mean with its max in --view ops to tell steady cost from rare stalls.",
         "ops", op->text("name"), false});
  }

  void find_outside() {
    const Table& table = evidence_.modules.table;
    if (table.rows.empty()) return;
    const double share = Cells{table, table.rows.back()}.number("share");
    double explained = 0;
    for (const Finding& finding : findings) {
      if (finding.kind == "data" || finding.kind == "gc" || finding.kind == "compile" ||
          finding.kind == "straggler") {
        explained += finding.share;
      }
    }
    if (share - explained < kOutsideShare) return;
    findings.push_back({"outside",
                        fmt::format("{} of the time is outside any module: start-up, input, the "
                                    "optimizer and the loop's own code.",
                                    format_share(share)),
                        share,
                        "Leave start-up out with --steps 1: and name the rest with opscope.scope.",
                        "steps", "", false});
  }

  const Evidence& evidence_;
  const Totals& totals_;
  double total_ns_;
};

}  // namespace

Table make_findings(const Evidence& evidence, const Totals& totals, const Report& whole) {
  std::vector<Finding> findings = Investigator(evidence, totals, whole).findings;
  std::stable_sort(findings.begin(), findings.end(), [](const Finding& a, const Finding& b) {
    return std::pair(a.is_alarm, a.share) > std::pair(b.is_alarm, b.share);
  });
  findings.resize(std::min(findings.size(), kMostFindings));
  Table table{"Findings",
              {{"finding"},
               {"share", "", Unit::kShare},
               {"advice"},
               {"kind"},
               {"alarm"},
               {"view"},
               {"subject"}}};
  for (const Finding& it : findings) {
    table.rows.push_back(
        {.cells = {it.text, it.share, it.advice, it.kind, it.is_alarm, it.view, it.subject},
         .label = it.text,
         .details = {it.advice}});
  }
  table.sort_by("share");
  return table;
}

}  // namespace opscope::views
