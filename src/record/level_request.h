// How `opscope set` asks a running job for another level: by a small file in the recording's
// folder.
#pragma once

#include <filesystem>
#include <optional>

#include "format/format.h"

namespace opscope::record {

struct LevelRequest {
  int64_t unix_ns = 0;  // When it was made. A recording that starts later ignores it.
  format::Level level = format::Level::kOps;
  uint64_t first_step = 0;
  uint64_t end_step = 0;
};

/// Replaces the folder's request at once. Throws std::filesystem::filesystem_error.
void write_level_request(const std::filesystem::path& folder, const LevelRequest& request);
std::optional<LevelRequest> read_level_request(const std::filesystem::path& folder);

/// How long a process may go without reading it, if its steps are shorter.
inline constexpr double kLevelRequestPauseNs = 100e6;

}  // namespace opscope::record
