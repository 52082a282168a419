// Finds the files that make up a recording.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace opscope::importer {

/// Expands folders into their traces. Throws io::ReadError for a missing path or an empty
/// folder.
std::vector<std::filesystem::path> find_traces(std::span<const std::filesystem::path> paths);

/// By its content, as opposed to a JSON trace.
bool is_recording(const std::filesystem::path& file);

/// Throws io::ReadError if the start of the file shows that it cannot be read.
void check_file(const std::filesystem::path& file);

}  // namespace opscope::importer
