#include "analysis/steady_state.h"

#include <set>

#include "analysis/module_folding.h"

namespace opscope::analysis {
namespace {

class SteadyStateAnalysis : public Analysis {
 public:
  SteadyStateAnalysis(SteadyState& result, const ReportOptions& options) : result_(result) {
    for (size_t i = 0; i < parts_.size(); ++i) {
      SteadyState::Part& part = i == kLast ? last_ : result.parts.at(i);
      parts_.at(i) = {make_analysis(part.modules, options), make_analysis(part.operators, options)};
    }
  }

  void begin_process(const Process& process) override {
    Analysis::begin_process(process);
    if (process.last_step != 0 && process.takes_steps() && !process.has_concurrent_steps) {
      last_step_ = process.last_step;
    }
    for (const auto& part : parts_) {
      for (const auto& analysis : part) analysis->begin_process(process);
    }
  }

  void on_events(std::span<const Event> events) override {
    const auto part_of = [this](const Event& event) {
      return event.step >= last_step_ ? kLast : std::min(event.step, kMostWarmupSteps);
    };
    for (auto first = events.begin(), end = first; first != events.end(); first = end) {
      const uint64_t part = part_of(*first);
      end = std::find_if(first, events.end(), [&](const Event& it) { return part_of(it) != part; });
      for (const auto& analysis : parts_.at(part)) analysis->on_events({first, end});
      if (part == kLast) std::for_each(first, end, [this](const Event& it) { note_last(it); });
    }
  }

  void finish(const ModuleTree& tree) override {
    for (const auto& part : parts_) {
      for (const auto& analysis : part) analysis->finish(tree);
    }
    const bool ends_in_module = std::ranges::any_of(
        process().open_threads, [](const OpenThread& it) { return it.context != kOutside; });
    const bool is_evaluation = last_evaluates_ && !last_trains_ && !ends_in_module;
    const bool has_modules = process().contexts.size() > 1;
    if (is_last_complete_ || is_evaluation || !has_modules) {
      return result_.parts.at(std::min(last_step_, kMostWarmupSteps)).merge(std::move(last_));
    }
    result_.longest_unfinished = {
        last_.modules.total().total_ns() - last_.modules.outside.total_ns(), last_step_};
    result_.unfinished = std::move(last_);
  }

  [[nodiscard]] bool needs_memory() const override { return false; }

 private:
  static constexpr uint64_t kLast = kMostWarmupSteps + 1;

  void note_last(const Event& event) {
    if (event.kind == EventKind::kRootCall)
      (event.id == kTrain ? last_trains_ : last_evaluates_) = true;
    // A job that is still running may have got further since its file was opened.
    if (event.kind == EventKind::kStep) is_last_complete_ |= event.step_info.complete;
  }

  SteadyState& result_;
  SteadyState::Part last_;
  std::array<std::array<std::unique_ptr<Analysis>, 2>, kLast + 1> parts_;
  uint64_t last_step_ = UINT64_MAX;
  bool is_last_complete_ = false;
  bool last_trains_ = false;
  bool last_evaluates_ = false;
};

}  // namespace

void SteadyState::Part::merge(Part&& later) {
  modules.merge(std::move(later.modules));
  operators.merge(std::move(later.operators));
}

void SteadyState::merge(SteadyState&& later) {
  for (size_t i = 0; i < parts.size(); ++i) parts.at(i).merge(std::move(later.parts.at(i)));
  unfinished.merge(std::move(later.unfinished));
  longest_unfinished = std::max(longest_unfinished, later.longest_unfinished);
}

void SteadyState::finalize(const ReportOptions& options, const StepStats& steps, int64_t wall_ns) {
  if (steps.steady_steps == 0) parts.back().merge(std::move(unfinished));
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
