// The results of the analyses that one query runs.
#pragma once

#include <stdexcept>
#include <tuple>

#include "analysis/calls.h"
#include "analysis/collectives.h"
#include "analysis/compiles.h"
#include "analysis/cpu_usage.h"
#include "analysis/critical_path.h"
#include "analysis/events.h"
#include "analysis/functions.h"
#include "analysis/generation.h"
#include "analysis/gpu.h"
#include "analysis/graph_breaks.h"
#include "analysis/hang.h"
#include "analysis/kernel_log.h"
#include "analysis/kernels.h"
#include "analysis/memory.h"
#include "analysis/memory_curves.h"
#include "analysis/methods.h"
#include "analysis/module_operators.h"
#include "analysis/modules.h"
#include "analysis/operators.h"
#include "analysis/out_of_memory.h"
#include "analysis/overview.h"
#include "analysis/patterns.h"
#include "analysis/python.h"
#include "analysis/ranks.h"
#include "analysis/roofline.h"
#include "analysis/stalls.h"
#include "analysis/steady_state.h"
#include "analysis/step_profile.h"
#include "analysis/steps.h"

namespace opscope::analysis {

template <class... Result>
using SharedResults = std::tuple<std::shared_ptr<Result>...>;

/// Every kind of result. Those that were not requested are null.
using ResultSlots =
    SharedResults<CallStats, CollectiveStats, CompileStats, CpuUsageStats, CriticalPath,
                  EarlyRankStats, EventStats, FunctionStats, GenerationStats, GpuStats,
                  GraphBreakStats, HangStats, KernelLog, KernelStats, MemoryCurves, MemoryStats,
                  MethodStats, ModuleOperatorStats, ModuleStats, OperatorStats, OutOfMemoryStats,
                  Overview, PatternStats, PythonStats, RankStats, RooflineStats, StallStats,
                  SteadyState, StepProfiles, StepStats>;

class Results {
 public:
  /// The overview is always requested.
  explicit Results(ReportOptions wanted) : options(std::move(wanted)) { request<Overview>(); }
  Results(Results&&) = default;
  Results& operator=(Results&&) = default;

  /// Call before any event is read.
  template <class... Result>
  void request() {
    ((std::get<std::shared_ptr<Result>>(slots_) = std::make_shared<Result>()), ...);
  }

  /// For what outlives this object.
  template <class Result>
  [[nodiscard]] std::shared_ptr<const Result> share() const {
    const auto& result = std::get<std::shared_ptr<Result>>(slots_);
    if (!result) throw std::logic_error("a result was read, but its analysis was not requested");
    return result;
  }
  template <class Result>
  [[nodiscard]] const Result& get() const {
    return *share<Result>();
  }
  [[nodiscard]] const Overview& overview() const { return get<Overview>(); }

  /// With the same options and requests, but nothing in it.
  [[nodiscard]] Results empty_copy() const;
  /// `later` must have the same requests.
  void merge(Results later);
  /// Call once, when all has been merged.
  void finalize();

  /// Visits the results that were requested.
  void for_each(auto visit) const {
    std::apply([&](const auto&... slot) { ((slot ? void(visit(*slot)) : void()), ...); }, slots_);
  }

  ReportOptions options;
  std::vector<std::string> unreadable_files;  // Why each was left out.

 private:
  ResultSlots slots_;
};

/// Runs the requested analyses on each process, and merges what they find into `results`.
class Analyzer : public Observer {
 public:
  explicit Analyzer(Results& results) : all_(results), current_(results.empty_copy()) { restart(); }

  void begin_process(const Process& process) override;
  void on_events(std::span<const Event> events) override;
  void end_process(const Process& process) override;
  [[nodiscard]] bool needs_memory() const override;

 private:
  void restart();

  Results& all_;
  Results current_;
  std::vector<std::unique_ptr<Analysis>> analyses_;
  std::vector<Event> rare_events_;  // Those of a batch that are no thread's time.
};

}  // namespace opscope::analysis
