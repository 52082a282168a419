// Finds the files that make up a recording and streams them, one process after another.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "events/model.h"

namespace opscope::events {

/// Expands folders into their traces. Throws trace::ReadError for a missing path or an empty
/// folder.
std::vector<std::filesystem::path> find_traces(std::span<const std::filesystem::path> paths);

/// Streams one file, be it a recording or a JSON trace: its content tells. Throws trace::ReadError.
void read_file(const std::filesystem::path& file, StepFilter filter, Observer& observer);

/// Throws trace::ReadError if the start of the file shows that it cannot be read.
void check_file(const std::filesystem::path& file);

/// Throws trace::ReadError if no file can be read, or a file that was named itself cannot be.
/// Returns why each of the other unreadable files was left out.
std::vector<std::string> read_recording(std::span<const std::filesystem::path> paths,
                                        StepFilter filter, Observer& observer);

}  // namespace opscope::events
