// Which kernels took the devices' time, and which operator and module launched them?
#pragma once

#include <set>

#include "analysis/analysis.h"
#include "analysis/kernel_names.h"
#include "analysis/origins.h"

namespace opscope::analysis {

struct KernelTimes {
  uint64_t calls = 0;
  int64_t total_ns = 0;
  int64_t busy_ns = 0;  // Less what it shared with work that had started earlier.
  int64_t max_ns = 0;
  uint64_t launched = 0;  // The calls whose launch the trace holds, which the delays are of.
  int64_t delay_ns = 0;
  int64_t max_delay_ns = 0;
  int64_t replayed_ns = 0;  // The part of the total that CUDA graphs ran.
  OriginNames origin = {};

  KernelTimes& operator+=(const KernelTimes& other);
  void serialize(auto& archive) {
    archive(calls, total_ns, busy_ns, max_ns, launched, delay_ns, max_delay_ns, replayed_ns,
            origin);
  }
};

/// The kernels, copies or memsets that share a short name.
struct KernelFamily {
  EventKind kind = EventKind::kKernel;
  bool communicates = false;
  std::string category = {};
  std::set<std::string> full_names = {};

  KernelFamily& operator+=(const KernelFamily& later);
  void serialize(auto& archive) { archive(kind, communicates, category, full_names); }
};

struct KernelStats {
  /// By short name, operator and module. The last two are empty where there is none.
  std::map<std::array<std::string, 3>, KernelTimes> times;
  std::map<std::string, KernelFamily> families;

  void merge(KernelStats&& later) {
    add_by_key(times, later.times);
    add_by_key(families, later.families);
  }
  void serialize(auto& archive) { archive(times, families); }
};

std::unique_ptr<Analysis> make_analysis(KernelStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
