// The most that a device can do: measured on a CPU, and from data sheets on a GPU.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "analysis/overview.h"

namespace opscope::analysis {

struct Peaks {
  std::string device;  // Empty if it is not known.
  std::string origin;  // How the figures were found: "data sheet", "measured" or "given".
  std::map<std::string, double> flops_per_s;  // By dtype, and "tf32". The empty one is for all.
  double bytes_per_s = 0;
  bool is_assumed = false;  // The trace names no CPU, so this machine's stands in.

  /// Zero if it is not known.
  [[nodiscard]] double flops_per_s_of(const std::string& dtype) const;
};

struct PeaksWanted {
  bool of_gpu = false;
  bool with_tf32 = false;  // So float32 has that rate.
  bool with_bandwidth = true;
  bool may_assume_cpu = true;
};

/// The options override what is found. The first call for a CPU takes some tenths of a second.
Peaks find_peaks(const Overview& overview, const ReportOptions& options, PeaksWanted wanted);

/// Without figures for a GPU that is not listed.
Peaks gpu_peaks(const std::string& name);

// Of this machine. Measurements are kept in opscope's cache folder.
double cpu_float32_flops_per_s(uint64_t threads);
double cpu_bytes_per_s(uint64_t threads);

}  // namespace opscope::analysis
