// What work does each operator and module do, in FLOPs and in bytes, and in what time?
#pragma once

#include "analysis/analysis.h"
#include "analysis/extrapolation.h"

namespace opscope::analysis {

/// Of calls that one limit bounds alike.
struct WorkAmount {
  double flops = 0;
  double bytes = 0;

  WorkAmount& operator+=(const WorkAmount& other) {
    flops += other.flops;
    bytes += other.bytes;
    return *this;
  }
  void serialize(auto& archive) { archive(flops, bytes); }
};

/// Times are net. A product has those of the calls in it, and any other operator its own alone.
struct RooflineTimes {
  double calls = 0;
  double host_ns = 0;
  double device_ns = 0;

  RooflineTimes& operator+=(const RooflineTimes& other) {
    calls += other.calls;
    host_ns += other.host_ns;
    device_ns += other.device_ns;
    return *this;
  }
  void serialize(auto& archive) { archive(calls, host_ns, device_ns); }
};

struct RooflineWork {
  /// By dtype, and by the intensity's power of two.
  std::map<std::pair<std::string, int>, WorkAmount> amounts;
  RooflineTimes counted;
  RooflineTimes uncounted;  // Of the calls whose work is not known.

  RooflineWork& operator+=(const RooflineWork& other);
  void scale(const Extrapolation& to_all);
  void serialize(auto& archive) { archive(amounts, counted, uncounted); }
};

struct RooflineStats {
  std::map<std::string, RooflineWork> operators;
  std::map<std::string, RooflineWork> modules;  // By label. Each has what ran inside it.
  bool has_device_work = false;
  bool has_tf32 = false;

  void merge(RooflineStats&& later);
  void extrapolate(const Extrapolation& to_all);
  void serialize(auto& archive) { archive(operators, modules, has_device_work, has_tf32); }
};

std::unique_ptr<Analysis> make_analysis(RooflineStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
