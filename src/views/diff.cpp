#include "views/diff.h"

#include <fmt/format.h>

#include "views/overview.h"
#include "views/report.h"
#include "views/statistics.h"
#include "views/step_profile.h"
#include "views/units.h"

namespace opscope::views {
namespace {

// A change is significant if it passes all three of these.
constexpr double kStandardErrors = 4;
constexpr double kShareOfLine = 0.1;
constexpr double kShareOfStep = 0.02;
// The machine's speed is judged from lines of at least this share of a step, if there are enough.
constexpr double kShareToJudgeSpeed = 0.001;
constexpr size_t kFewestLinesToJudgeSpeed = 8;
constexpr double kNotableSpeedChange = 1.1;
// A module is passed over if those inside it account for this much of its change.
constexpr double kExplainedShare = 0.7;
constexpr uint64_t kFewestStepsForNoise = 5;
constexpr size_t kUnchangedLinesShown = 8;

/// Collects the profile of each process that takes steps.
class ProfileCollector : public BroadcastHandlers<View> {
 public:
  ProfileCollector() { add(sampler_); }

  void end_process(const Process& process) override {
    StepProfile profile = sampler_.take_profile(process);
    // A launcher runs nothing.
    const bool is_idle =
        profile.operators.empty() && process.contexts.size() == 1 && !process.has_devices;
    if (takes_steps(process) && profile.steps != 0 && !is_idle)
      profiles.push_back(std::move(profile));
  }
  void finish(const Totals& of_recording, Report& /*report*/) override { totals = of_recording; }

  std::vector<StepProfile> profiles;
  Totals totals;

 private:
  StepSampler sampler_;
};

struct Change {
  double ns = 0;  // With the machine's speed allowed for.
  double band_ns = 0;

  [[nodiscard]] bool is_significant() const { return std::abs(ns) > band_ns; }
};

struct DiffLine {
  bool is_module = false;
  std::array<ProfileLine, 2> sides;  // Before and after, each the mean of its processes.
  size_t parent = SIZE_MAX;
  Change change = {};
  double inside_ns = 0;  // The significant changes of the modules in it.
  bool significant = false;

  [[nodiscard]] bool explains() const {
    return significant && ratio(inside_ns, change.ns) < kExplainedShare;
  }
  /// What it adds to the changes of the modules in it.
  [[nodiscard]] double weight_ns() const {
    return std::abs(change.ns - (explains() ? inside_ns : 0));
  }
  /// The module that explains comes first, then the operators, then the modules around it.
  [[nodiscard]] int place() const { return !significant ? 3 : !explains() ? 2 : is_module ? 0 : 1; }
};

void add_share(Typical& mean, const Typical& one, double weight) {
  mean.median_ns += one.median_ns * weight;
  mean.error_ns += one.error_ns * weight;
}

class Comparison {
 public:
  Comparison(const std::vector<StepProfile>& before, const std::vector<StepProfile>& after) {
    // Operators that only one side recorded have not changed.
    const auto has_operators = [](const auto& side) {
      return side.front().steps_with_operators != 0;
    };
    compares_operators = has_operators(before) == has_operators(after);
    add_side(0, before);
    add_side(1, after);
    judge_speed();
    judge_lines();
  }

  std::vector<DiffLine> lines;
  std::array<Typical, 2> walls;
  bool compares_operators;
  double speed = 1;  // How many times as long everything takes after.
  double slowdown_ns = 0;

 private:
  size_t add_line(size_t side, const ProfileLine& line, bool is_module, double weight) {
    const auto [found, is_new] =
        positions_.try_emplace({is_module, line.root, line.name}, lines.size());
    if (is_new) lines.push_back({is_module, {ProfileLine{line.name, line.root}, {}}});
    ProfileLine& mean = lines[found->second].sides.at(side);
    add_share(mean.total, line.total, weight);
    add_share(mean.own, line.own, weight);
    add_share(mean.device, line.device, weight);
    mean.calls += line.calls * weight;
    return found->second;
  }

  void add_side(size_t side, const std::vector<StepProfile>& profiles) {
    const double weight = 1 / static_cast<double>(profiles.size());
    for (const StepProfile& profile : profiles) {
      add_share(walls.at(side), profile.wall, weight);
      std::vector<size_t> placed;
      for (const ProfileLine& line : profile.modules) {
        placed.push_back(add_line(side, line, true, weight));
        if (line.parent != SIZE_MAX && placed[line.parent] < placed.back()) {
          lines[placed.back()].parent = placed[line.parent];
        }
      }
      if (!compares_operators) continue;
      for (const ProfileLine& line : profile.operators) add_line(side, line, false, weight);
    }
  }

  void judge_speed() {
    std::vector<double> ratios;
    for (const DiffLine& line : lines) {
      const auto& [before, after] = line.sides;
      const double floor_ns = kShareToJudgeSpeed * walls[0].median_ns;
      if (std::min(before.own.median_ns, after.own.median_ns) > floor_ns) {
        ratios.push_back(after.own.median_ns / before.own.median_ns);
      }
    }
    if (ratios.size() >= kFewestLinesToJudgeSpeed) speed = median(ratios);
  }

  /// Waiting takes no longer on a slower machine, so only what lies outside both readings counts.
  [[nodiscard]] Change change_of(const Typical& before, const Typical& after, double scale) const {
    const double expected_ns = std::clamp(after.median_ns, before.median_ns * std::min(1.0, scale),
                                          before.median_ns * std::max(1.0, scale));
    const double floor_ns = std::max(kShareOfLine * expected_ns,
                                     kShareOfStep * walls[0].median_ns * std::max(1.0, scale));
    return {
        after.median_ns - expected_ns,
        std::max(floor_ns, kStandardErrors * std::hypot(before.error_ns * scale, after.error_ns))};
  }

  void judge_lines() {
    std::array<double, 2> sums_ns = {};  // By operator and by module: two accounts of one change.
    for (size_t i = lines.size(); i-- > 0;) {
      DiffLine& line = lines[i];
      const auto& [before, after] = line.sides;
      line.change = change_of(before.total, after.total, speed);
      const Change own = change_of(before.own, after.own, speed);
      if (!line.change.is_significant() && own.is_significant()) {
        line.change = {own.ns + line.inside_ns, own.band_ns};
      }
      const Change device = change_of(before.device, after.device, 1);
      if (device.is_significant() &&
          (!line.change.is_significant() || std::abs(device.ns) > std::abs(line.change.ns))) {
        line.change = device;
      }
      line.significant = line.change.is_significant();
      (line.parent != SIZE_MAX ? lines[line.parent].inside_ns
                               : sums_ns.at(line.is_module ? 1 : 0)) +=
          line.significant ? line.change.ns : line.inside_ns;
    }
    slowdown_ns = std::abs(sums_ns[0]) > std::abs(sums_ns[1]) && sums_ns[0] * sums_ns[1] >= 0
                      ? sums_ns[0]
                      : sums_ns[1];
    // Time that only moved from one operator to a few dozen others slows no step.
    const double step_growth_ns = walls[1].median_ns - walls[0].median_ns * std::min(1.0, speed);
    slowdown_ns = std::min(slowdown_ns, std::max(0.0, step_growth_ns));
  }

  std::map<std::tuple<bool, std::string, std::string>, size_t> positions_;
};

Row diff_row(const DiffLine& line) {
  const auto& [before, after] = line.sides;
  const auto whole = [](double ns) { return static_cast<int64_t>(std::llround(ns)); };
  std::string verdict = !line.significant ? "" : line.change.ns > 0 ? "slower" : "faster";
  if (line.place() == 2) verdict += " inside";
  return {{before.name, std::string(line.is_module ? "module" : "op"), before.root,
           whole(before.total.median_ns), whole(after.total.median_ns),
           whole(before.device.median_ns), whole(after.device.median_ns), whole(line.change.ns),
           whole(line.change.band_ns), before.calls, after.calls, line.significant, verdict}};
}

Table diff_table(std::vector<DiffLine> lines, bool has_devices) {
  Table table{.columns = {{"name", "Name"},
                          {"kind", "Kind", Unit::kText, 3},
                          {"root"},
                          {"before_ns", "Before", Unit::kNs},
                          {"after_ns", "After", Unit::kNs},
                          {"before_device_ns", has_devices ? "GPU before" : "", Unit::kNs, 1},
                          {"after_device_ns", has_devices ? "GPU after" : "", Unit::kNs, 1},
                          {"change_ns", "Change", Unit::kNs},
                          {"noise_ns", "Noise", Unit::kNs, 2},
                          {"before_calls", "Calls before", Unit::kDecimal, 4},
                          {"after_calls", "Calls after", Unit::kDecimal, 4},
                          {"significant"},
                          {"verdict", "Verdict"}}};
  std::stable_sort(lines.begin(), lines.end(), [](const DiffLine& a, const DiffLine& b) {
    return std::pair(a.place(), -a.weight_ns()) < std::pair(b.place(), -b.weight_ns());
  });
  size_t unchanged = 0;
  for (const DiffLine& line : lines) {
    const auto& [before, after] = line.sides;
    if (before.calls + after.calls + before.total.median_ns + after.total.median_ns == 0) continue;
    table.rows.emplace_back(diff_row(line)).is_routine =
        !line.significant && ++unchanged > kUnchangedLinesShown;
  }
  table.notes.emplace_back(
      "Times are the medians of a step: a module's with its children, an operator's without.");
  return table;
}

void collect_side(std::span<const std::filesystem::path> traces, const Query& query,
                  std::string_view side, ProfileCollector& collector, Report& report) {
  const Report own = run_view(traces, {.steps = query.steps}, collector);
  for (const std::string& warning : own.warnings) {
    report.warnings.push_back(fmt::format("{}: {}", side, warning));
  }
  for (const auto& [counter, count] : own.lost) report.lost[counter] += count;
  report.wall_ns = own.wall_ns;
  report.steps = own.steps;
  report.recorder_share = own.recorder_share;
  if (collector.profiles.empty()) {
    throw std::runtime_error(
        fmt::format("{} holds nothing to compare in the steps asked for", traces.front().string()));
  }
  if (const uint64_t steps = collector.profiles.front().steps; steps < kFewestStepsForNoise) {
    report.warnings.push_back(fmt::format(
        "{}: {} cannot show how much steps vary, so noise may pass for a change. Record more.",
        side, count_of(steps, "step")));
  }
}

}  // namespace

Report make_diff(std::span<const std::filesystem::path> before,
                 std::span<const std::filesystem::path> after, const Query& query) {
  Report report;
  report.view = "diff";
  std::array<ProfileCollector, 2> sides;
  collect_side(before, query, "Before", sides[0], report);
  collect_side(after, query, "After", sides[1], report);
  if (sides[0].totals.level != sides[1].totals.level ||
      sides[0].totals.is_imported != sides[1].totals.is_imported) {
    report.warnings.emplace_back(
        "The two were recorded at different levels or by different profilers, so the recording's "
        "own cost differs too.");
  }
  Comparison comparison(sides[0].profiles, sides[1].profiles);
  const double before_ns = comparison.walls[0].median_ns;
  const double after_ns = comparison.walls[1].median_ns;
  const double slowdown = ratio(comparison.slowdown_ns, before_ns);
  const bool has_changes = std::any_of(comparison.lines.begin(), comparison.lines.end(),
                                       [](const DiffLine& line) { return line.significant; });
  report.headline = fmt::format(
      "A step took {} before and {} after. {}", format_ns(before_ns), format_ns(after_ns),
      has_changes ? fmt::format("The significant changes {} {} of a step.",
                                slowdown < 0 ? "save" : "add", format_share(std::abs(slowdown)))
                  : "No change stands out from the noise.");
  report.table = diff_table(std::move(comparison.lines),
                            sides[0].totals.has_devices || sides[1].totals.has_devices);
  if (std::max(comparison.speed, 1 / comparison.speed) > kNotableSpeedChange) {
    report.table.notes.push_back(
        fmt::format("Nearly everything takes {:.2f} times as long. That is put down to the machine "
                    "and left out "
                    "of Change, though a new batch size would look the same.",
                    comparison.speed));
  }
  report.facts = {{"before_step_ns", static_cast<int64_t>(before_ns)},
                  {"after_step_ns", static_cast<int64_t>(after_ns)},
                  {"machine_scale", comparison.speed},
                  {"slowdown", slowdown}};
  if (!query.sort.empty()) report.table.sort_by(query.sort);
  return report;
}

double slowdown_of(const Report& diff) { return field(diff.facts, "slowdown").number(); }

}  // namespace opscope::views
