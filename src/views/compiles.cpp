#include "views/compiles.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <span>

#include "views/parts.h"
#include "views/units.h"

namespace opscope::views {
namespace {

// Of the compilation. Shorter phases are in the JSON alone.
constexpr double kShownPhaseShare = 0.02;

struct PhaseTree {
  std::string name;
  uint64_t calls = 0;
  int64_t total_ns = 0;
  std::vector<PhaseTree> phases = {};

  void serialize(auto& archive) { archive(name, calls, total_ns, phases); }
};

/// Siblings of one name become one.
std::vector<PhaseTree> nest_phases(std::span<const kineto::CompilePhase> phases) {
  std::vector<PhaseTree> roots;
  for (std::vector<PhaseTree*> line; const kineto::CompilePhase& phase : phases) {
    line.resize(std::min<size_t>(line.size(), phase.depth));
    std::vector<PhaseTree>& siblings = line.empty() ? roots : line.back()->phases;
    const auto same = std::find_if(siblings.begin(), siblings.end(),
                                   [&](const PhaseTree& it) { return it.name == phase.name; });
    line.push_back(same != siblings.end() ? &*same : &siblings.emplace_back(PhaseTree{phase.name}));
    ++line.back()->calls;
    line.back()->total_ns += phase.end_ns - phase.start_ns;
  }
  return roots;
}

List phase_cells(const std::vector<PhaseTree>& phases) {
  List cells;
  for (const PhaseTree& phase : phases) {
    cells.emplace_back(Fields{{"name", phase.name},
                              {"calls", phase.calls},
                              {"total_ns", phase.total_ns},
                              {"phases", phase_cells(phase.phases)}});
  }
  return cells;
}

void show_phases(const std::vector<PhaseTree>& phases, int64_t whole_ns, size_t depth,
                 std::vector<std::string>& lines) {
  for (const PhaseTree& phase : phases) {
    if (ratio(phase.total_ns, whole_ns) < kShownPhaseShare) continue;
    // Wrapping a line drops its leading spaces, so dots show the depth.
    std::string dots;
    for (size_t i = 0; i < depth; ++i) dots += ". ";
    lines.push_back(fmt::format("{}{} {}", dots, phase.name, format_ns(phase.total_ns)));
    show_phases(phase.phases, whole_ns, depth + 1, lines);
  }
}

/// The inputs and dimensions in guard failures such as "tensor 'x' size mismatch at index 1".
std::set<std::pair<std::string, int64_t>> varying_dimensions(std::string_view reason) {
  constexpr std::string_view kBefore = "tensor '";
  constexpr std::string_view kAfter = "' size mismatch at index ";
  std::set<std::pair<std::string, int64_t>> found;
  for (size_t end = reason.find(kAfter); end != std::string_view::npos;
       end = reason.find(kAfter, end + 1)) {
    const size_t start = reason.substr(0, end).rfind(kBefore);
    int64_t dimension = 0;
    const char* digits = reason.data() + end + kAfter.size();
    if (start == std::string_view::npos ||
        std::from_chars(digits, reason.data() + reason.size(), dimension).ec != std::errc()) {
      continue;
    }
    std::string_view input = reason.substr(start + kBefore.size(), end - start - kBefore.size());
    if (input.starts_with("L['") && input.ends_with("']") && input.find(']') + 1 == input.size()) {
      input = input.substr(3, input.size() - 5);
    }
    found.emplace(input, dimension);
  }
  return found;
}

struct CompileLine {
  std::string function;
  std::string reason;
  std::string error;
  std::vector<std::string> graph_breaks;
  PhaseTree whole;
  uint64_t step = 0;
  uint64_t pid = 0;
  std::optional<uint64_t> rank;

  void serialize(auto& archive) {
    archive(function, reason, error, graph_breaks, whole, step, pid, rank);
  }
};

Row compile_row(const CompileLine& line) {
  List dimensions;
  std::vector<std::string> marks;
  for (const auto& [input, dimension] : varying_dimensions(line.reason)) {
    dimensions.emplace_back(Fields{{"input", input}, {"dimension", dimension}});
    marks.push_back(fmt::format(
        "dimension {1} of {0} dynamic: torch._dynamo.mark_dynamic({0}, {1})", input, dimension));
  }
  const std::string advice =
      marks.empty() ? "" : fmt::format("Mark {}.", fmt::join(marks, ", and "));
  const std::vector<PhaseTree> phases =
      line.whole.phases.empty() ? std::vector{line.whole} : line.whole.phases;
  Row row{{line.function, line.step, cell_of(line.rank), line.pid, line.whole.total_ns,
           phase_cells(phases), line.reason, line.error,
           List(line.graph_breaks.begin(), line.graph_breaks.end()), std::move(dimensions),
           advice}};
  if (!line.error.empty()) row.details.push_back("Failed: " + line.error);
  if (!line.reason.empty()) row.details.push_back("Recompiled because: " + line.reason);
  if (!advice.empty()) row.details.push_back(advice);
  for (const std::string& reason : line.graph_breaks)
    row.details.push_back("Graph break: " + reason);
  show_phases(line.whole.phases, line.whole.total_ns, 0, row.details);
  return row;
}

class CompilesView : public ViewOfParts<CompileLine> {
 public:
  void begin_process(const Process& process) override {
    process_ = &process;
    names = &process.names;
  }

  void on_compilation(const kineto::Compilation& one) override {
    if (one.phases.empty()) return;
    parts_.push_back({one.function, one.reason, one.error, one.graph_breaks,
                      nest_phases(one.phases).front(), one.step, process_->pid, process_->rank});
  }

  void finish(const Totals& totals, Report& report) override {
    const bool has_ranks =
        std::any_of(parts_.begin(), parts_.end(), [](auto& it) { return it.rank; });
    report.table.columns = {{"function", "Function"},
                            {"step", "Step", Unit::kCount},
                            {"rank", has_ranks ? "Rank" : "", Unit::kCount},
                            {"pid"},
                            {"total_ns", "Time", Unit::kNs},
                            {"phases"},
                            {"reason"},
                            {"error"},
                            {"graph_breaks"},
                            {"dynamic_dimensions"},
                            {"advice"}};
    for (const CompileLine& line : parts_) report.table.rows.push_back(compile_row(line));
    if (!parts_.empty()) return;
    report.warnings.emplace_back(
        totals.is_imported
            ? "Only opscope's own recordings list compilations: record with `opscope run`."
            : "Nothing was compiled in the recorded steps. Every level records torch.compile and "
              "opscope.trace, but --steps may leave out the first calls.");
  }

 private:
  const Process* process_ = nullptr;
};

}  // namespace

std::unique_ptr<MergingView> make_compiles_view(const Query& /*query*/) {
  return std::make_unique<CompilesView>();
}

}  // namespace opscope::views
