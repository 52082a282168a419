// Which module took the time, forward and backward?
#pragma once

#include "analysis/analysis.h"
#include "analysis/times.h"

namespace opscope::analysis {

struct ModuleTimes {
  int64_t forward_ns = 0;
  int64_t backward_ns = 0;
  int64_t recompute_ns = 0;  // Part of backward_ns.
  int64_t device_forward_ns = 0;
  int64_t device_backward_ns = 0;
  int64_t flops = 0;
  // Those parts of the times that are shares of kernels which other modules have shares of too.
  int64_t fused_ns = 0;
  int64_t device_fused_ns = 0;
  // The recorder's parts of the first three. That of a wait may be negative.
  int64_t forward_recorder_ns = 0;
  int64_t backward_recorder_ns = 0;
  int64_t recompute_recorder_ns = 0;
  int64_t comm_ns = 0;  // Of the collectives that are for it.

  [[nodiscard]] int64_t recorder_ns() const { return forward_recorder_ns + backward_recorder_ns; }
  [[nodiscard]] int64_t net_ns(const ReportOptions& options) const {
    return options.net_ns(total_ns(), recorder_ns());
  }
  [[nodiscard]] int64_t total_ns() const { return forward_ns + backward_ns; }
  [[nodiscard]] int64_t device_ns() const { return device_forward_ns + device_backward_ns; }

  ModuleTimes& operator+=(const ModuleTimes& other);
  [[nodiscard]] ModuleTimes extrapolated(const Extrapolation& to_all) const;
  void serialize(auto& archive) {
    archive(forward_ns, backward_ns, recompute_ns, device_forward_ns, device_backward_ns, flops,
            fused_ns, device_fused_ns, forward_recorder_ns, backward_recorder_ns,
            recompute_recorder_ns, comm_ns);
  }
};

/// A module, summed over the processes that have one of its name and type.
struct ModuleTotals {
  size_t parent = kNoNode;
  std::string segment = {};  // For a root, its name.
  std::string type = {};
  uint64_t calls = 0;
  ModuleTimes times = {};  // With its children.
  int64_t self_ns = 0;
  bool shared = false;
  bool compiled = false;
  int64_t self_recorder_ns = 0;

  [[nodiscard]] int64_t net_self_ns(const ReportOptions& options) const {
    return options.net_ns(self_ns, self_recorder_ns);
  }
  ModuleTotals& operator+=(const ModuleTotals& other);
  void serialize(auto& archive) {
    archive(parent, segment, type, calls, times, self_ns, shared, compiled, self_recorder_ns);
  }
};

struct ModuleStats {
  /// Parents come before their children, and siblings as they were registered. Once it is
  /// finalized, they are in preorder.
  std::vector<ModuleTotals> modules;
  ModuleTimes outside;
  /// That part of `outside.forward_ns` which lies in whole steps, and after the first call.
  int64_t outside_in_steps_ns = 0;
  int64_t outside_in_steps_recorder_ns = 0;

  /// Of the roots and the outside together.
  [[nodiscard]] ModuleTimes total() const;
  /// The module's root, and its path, which is empty for a root.
  [[nodiscard]] std::pair<std::string, std::string> root_and_path(size_t module) const;

  void merge(ModuleStats&& later);
  void serialize(auto& archive) {
    archive(modules, outside, outside_in_steps_ns, outside_in_steps_recorder_ns);
  }
  void finalize(const ReportOptions& options);
};

std::unique_ptr<Analysis> make_analysis(ModuleStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
