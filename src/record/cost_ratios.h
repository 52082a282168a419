// The ratio of all that an event adds to the time in opscope's own code at its start. The rest is
// its end, and torch's work of calling an observer, which no callback can time but which the job's
// use of the caches slows in the same way. The ratios differ between processors.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "format/records.h"

namespace opscope::record {

using ByCost = std::array<double, format::kCosts>;

/// For a machine that has not been calibrated. `bench/truth.py fit` checks them.
inline constexpr ByCost kDefaultCostRatios = {4.9, 4.55, 2.9, 5.05, 9.1,  9.1, 4.95, 5, 3.9,
                                              2.2, 2.2,  2,   17.8, 26.8, 16,  1.9,  0, 0};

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
