// Counts the events that reports take the recorder's cost out for, which a calibration needs.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace opscope::query {

/// By format::Cost, in a recording's steps from `first_step` on. Throws io::ReadError.
std::vector<double> count_events(const std::filesystem::path& file, uint64_t first_step);

}  // namespace opscope::query
