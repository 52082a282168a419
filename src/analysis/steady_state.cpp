#include "analysis/steady_state.h"

#include <set>

#include "analysis/module_folding.h"

namespace opscope::analysis {
namespace {

class SteadyStateAnalysis : public Analysis {
 public:
  SteadyStateAnalysis(SteadyState& result, const ReportOptions& options) {
    for (size_t i = 0; i < parts_.size(); ++i) {
      parts_.at(i) = {make_analysis(result.parts.at(i).modules, options),
                      make_analysis(result.parts.at(i).operators, options)};
    }
  }

  void begin_process(const Process& process) override {
    for (const auto& part : parts_) {
      for (const auto& analysis : part) analysis->begin_process(process);
    }
  }

  void on_events(std::span<const Event> events) override {
    const auto part_of = [](const Event& event) { return std::min(event.step, kMostWarmupSteps); };
    for (auto first = events.begin(), end = first; first != events.end(); first = end) {
      const uint64_t part = part_of(*first);
      end = std::find_if(first, events.end(), [&](const Event& it) { return part_of(it) != part; });
      for (const auto& analysis : parts_.at(part)) analysis->on_events({first, end});
    }
  }

  void finish(const ModuleTree& tree) override {
    for (const auto& part : parts_) {
      for (const auto& analysis : part) analysis->finish(tree);
    }
  }

  [[nodiscard]] bool needs_memory() const override { return false; }

 private:
  std::array<std::array<std::unique_ptr<Analysis>, 2>, kMostWarmupSteps + 1> parts_;
};

}  // namespace

void SteadyState::merge(SteadyState&& later) {
  for (size_t i = 0; i < parts.size(); ++i) {
    parts.at(i).modules.merge(std::move(later.parts.at(i).modules));
    parts.at(i).operators.merge(std::move(later.parts.at(i).operators));
  }
}

void SteadyState::finalize(const ReportOptions& options, const StepStats& steps, int64_t wall_ns) {
  std::set<std::string> roots;
  for (size_t i = parts.size(); i-- > 0;) {
    for (const ModuleTotals& module : parts.at(i).modules.modules) {
      if (module.parent == kNoNode) roots.insert(module.segment);
    }
    if (i < steps.first_steady_step) continue;
    modules.merge(std::move(parts.at(i).modules));
    operators.merge(std::move(parts.at(i).operators));
  }
  has_several_roots = roots.size() > 1;
  modules.outside.forward_ns = modules.outside_in_steps_ns;
  modules.outside.forward_recorder_ns = modules.outside_in_steps_recorder_ns;
  if (!options.fold) {
    modules.modules = fold_numbered_siblings(modules.modules, [](const ModuleTotals& it) {
      return it.times.device_ns() != 0 ? it.times.device_ns() : it.times.total_ns();
    });
  }
  modules.finalize(options);
  operators.finalize(options);
  total_ns = modules.total().net_ns(options);
  if (modules.modules.empty()) {
    total_ns = options.net_ns(std::max<int64_t>(0, wall_ns - steps.start_up_ns),
                              operators.all.self_recorder_ns);
  }
}

std::unique_ptr<Analysis> make_analysis(SteadyState& result, const ReportOptions& options) {
  return std::make_unique<SteadyStateAnalysis>(result, options);
}

}  // namespace opscope::analysis
