// Finds the files that make up a recording and streams them, one process after another.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "model/model.h"

namespace opscope::importer {

/// Expands folders into their traces. Throws format::ReadError for a missing path or an empty
/// folder.
std::vector<std::filesystem::path> find_traces(std::span<const std::filesystem::path> paths);

/// Streams one file, be it a recording or a JSON trace: its content tells. Throws
/// format::ReadError.
void read_file(const std::filesystem::path& file, StepFilter filter, Observer& observer);

/// Throws format::ReadError if the start of the file shows that it cannot be read.
void check_file(const std::filesystem::path& file);

/// Throws format::ReadError if no file can be read, or a file that was named itself cannot be.
/// Returns why each of the other unreadable files was left out.
std::vector<std::string> read_recording(std::span<const std::filesystem::path> paths,
                                        StepFilter filter, Observer& observer);

}  // namespace opscope::importer
