// The ratio of all that an event adds to the time in opscope's own code at its start. The rest is
// its end, and torch's work of calling an observer, which no callback can time but which the job's
// use of the caches slows too. It slows that less than our own code, and so a timing keeps its
// reading of the clock, which the caches do not slow. The ratios differ between processors.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "format/records.h"

namespace opscope::record {

using ByCost = std::array<double, format::kCosts>;

/// For a machine that has not been calibrated. Most are medians of calibrations on one processor.
/// Those of allocations and call sites, which no calibration has, were fitted there one by one.
inline constexpr ByCost kDefaultCostRatios = {1.4,  1.75, 1.6,  2.1,  5.7, 5.2,  4,
                                              6.4,  1.05, 1.55, 1.6,  0.8, 10.7, 11.4,
                                              10.3, 0.6,  0.6,  0.75, 2.9};

/// A step of one workload at one level, without recording and then with it.
struct CalibrationRound {
  // These two are by phase. Each phase has other kinds of event, which tells their costs apart.
  std::vector<double> bare_ns;
  std::vector<double> recorded_ns;
  ByCost timed_ns;  // Of one event.
};

struct CalibrationCase {
  std::vector<ByCost> events_so_far;  // At the end of each phase.
  std::vector<CalibrationRound> rounds;
};

struct Calibration {
  ByCost ratios;
  // Root mean squares over the phases, as shares of their steps.
  double default_error;
  double error;
};

/// Nothing if the rounds vary too much to tell.
std::optional<Calibration> fit_cost_ratios(const std::vector<CalibrationCase>& cases);

/// Of this processor and clock. `build` names the torch and the Python.
std::string cost_ratios_file_name(const std::string& build);
/// False if it cannot be written.
bool write_cost_ratios(const std::filesystem::path& file, const ByCost& ratios);
/// The defaults, unless the file is there and whole.
ByCost read_cost_ratios(const std::filesystem::path& file);

}  // namespace opscope::record
