// Streams a trace file through its importer and the attributor to an observer.
#pragma once

#include <filesystem>
#include <span>

#include "model/observer.h"

namespace opscope::query {

struct ReadOptions {
  StepFilter steps = {};
  size_t threads = 0;  // For one file. Zero takes the cores that the process may use.
  std::optional<std::string> kind = {};  // Only work of this kind, which takes two readings.
  bool may_thin_out = false;  // A long recording with a budget gives only a part of its detail.
};

/// Reads a recording or a JSON trace: its content tells. Throws io::ReadError.
void read_file(const std::filesystem::path& file, const ReadOptions& options, Observer& observer);

/// Reads file after file. Throws io::ReadError if no file can be read, or a file that was named
/// itself cannot be. Returns why each of the other unreadable files was left out.
std::vector<std::string> read_traces(std::span<const std::filesystem::path> paths,
                                     const ReadOptions& options, Observer& observer);

}  // namespace opscope::query
