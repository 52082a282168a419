// A recording as a timeline in Chrome's JSON format, which Perfetto opens.
#pragma once

#include <filesystem>
#include <span>

namespace opscope::output {

/// Streams into a temporary file that becomes `target` once it is whole. Throws if it cannot.
void write_chrome_json(std::span<const std::filesystem::path> traces,
                       const std::filesystem::path& target);

}  // namespace opscope::output
