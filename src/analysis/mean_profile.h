// Averages the typical steps of a job's processes.
#pragma once

#include "analysis/step_profile.h"

namespace opscope::analysis {

void add_weighted(MedianTime& mean, const MedianTime& one, double weight);

/// The one with the most steps first.
std::vector<StepProfile> mean_of_each_kind(const StepProfiles& side);

}  // namespace opscope::analysis
