#include "analysis/compiles.h"

#include <charconv>

namespace opscope::analysis {
namespace {

class CompileAnalysis : public AnalysisOf<CompileAnalysis, CompileStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_compile(const Event& event) {
    if (event.kind == EventKind::kCompile && event.compile.depth == 0) {
      result_.runs.push_back({name(event.compile.function),
                              name_or_empty(event.compile.reason),
                              name_or_empty(event.compile.error),
                              event.step,
                              process().pid,
                              process().rank,
                              {name(event.id), 1, event.duration_ns()}});
      open_phases_ = {&result_.runs.back().whole};
    } else if (!open_phases_.empty() && event.kind == EventKind::kGraphBreak) {
      result_.runs.back().graph_breaks.push_back(name(event.id));
    } else if (!open_phases_.empty()) {
      add_phase(event);
    }
  }

  void finish(const ModuleTree& /*tree*/) override {}

 private:
  void add_phase(const Event& phase) {
    open_phases_.resize(std::min<size_t>(open_phases_.size(), phase.compile.depth));
    std::vector<PhaseTree>& siblings = open_phases_.back()->phases;
    const auto same = std::ranges::find(siblings, name(phase.id), &PhaseTree::name);
    PhaseTree& sum =
        same != siblings.end() ? *same : siblings.emplace_back(PhaseTree{name(phase.id)});
    ++sum.calls;
    sum.total_ns += phase.duration_ns();
    open_phases_.push_back(&sum);
  }

  std::vector<PhaseTree*> open_phases_;  // Of the last run, by depth.
};

}  // namespace

std::set<std::pair<std::string, int64_t>> CompileRun::varying_dimensions() const {
  constexpr std::string_view kBefore = "tensor '";
  constexpr std::string_view kAfter = "' size mismatch at index ";
  const std::string_view text = reason;
  std::set<std::pair<std::string, int64_t>> found;
  for (size_t end = text.find(kAfter); end != text.npos; end = text.find(kAfter, end + 1)) {
    const size_t start = text.substr(0, end).rfind(kBefore);
    int64_t dimension = 0;
    const char* digits = text.data() + end + kAfter.size();
    if (start == text.npos ||
        std::from_chars(digits, text.data() + text.size(), dimension).ec != std::errc()) {
      continue;
    }
    std::string_view input = text.substr(start + kBefore.size(), end - start - kBefore.size());
    if (input.starts_with("L['") && input.ends_with("']") && input.find(']') + 1 == input.size()) {
      input = input.substr(3, input.size() - 5);
    }
    found.emplace(input, dimension);
  }
  return found;
}

std::unique_ptr<Analysis> make_analysis(CompileStats& result, const ReportOptions& options) {
  return std::make_unique<CompileAnalysis>(result, options);
}

}  // namespace opscope::analysis
