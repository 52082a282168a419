#include "analysis/results.h"

namespace opscope::analysis {

Results Results::empty_copy() const {
  Results copy(options);
  for_each([&]<class Result>(const Result&) { copy.request<Result>(); });
  return copy;
}

void Results::merge(Results later) {
  for_each([&]<class Result>(Result& result) {
    result.merge(std::move(*std::get<std::shared_ptr<Result>>(later.slots_)));
  });
  append(unreadable_files, later.unreadable_files);
}

void Results::finalize() {
  for_each([this](auto& result) {
    if constexpr (requires { result.finalize(options); }) result.finalize(options);
  });
  if (const auto& steady = std::get<std::shared_ptr<SteadyState>>(slots_)) {
    steady->finalize(options, get<StepStats>(), overview().wall_ns);
  }
  if (const auto& patterns = std::get<std::shared_ptr<PatternStats>>(slots_)) {
    patterns->finalize(get<StepStats>());
  }
}

void Analyzer::restart() {
  analyses_.clear();
  current_ = all_.empty_copy();
  current_.for_each(
      [this](auto& result) { analyses_.push_back(make_analysis(result, all_.options)); });
}

void Analyzer::begin_process(const Process& process) {
  restart();  // Also drops a process that an error cut short.
  for (const auto& analysis : analyses_) analysis->begin_process(process);
}

void Analyzer::on_events(std::span<const Event> events) {
  rare_events_.clear();
  for (const Event& event : events) {
    if (!event.is_thread_time()) rare_events_.push_back(event);
  }
  for (const auto& analysis : analyses_) {
    analysis->on_events(analysis->needs_thread_time() ? events : rare_events_);
  }
}

void Analyzer::end_process(const Process& process) {
  const ModuleTree tree(process);
  for (const auto& analysis : analyses_) analysis->finish(tree);
  all_.merge(std::move(current_));
}

bool Analyzer::needs_memory() const {
  return std::ranges::any_of(analyses_, [](const auto& it) { return it->needs_memory(); });
}

}  // namespace opscope::analysis
