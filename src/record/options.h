// What a recording holds and where it goes, with the parsers that every front end shares.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "format/format.h"

namespace opscope::record {

inline constexpr uint64_t kDefaultKeepBytes = uint64_t{2} << 30U;
inline constexpr uint64_t kMinKeepBytes = uint64_t{64} << 10U;
inline constexpr uint32_t kDefaultPythonRate = 100;
inline constexpr uint32_t kMaxPythonRate = 10'000;

struct StepRange {
  uint64_t first = 0;
  uint64_t end = format::kNoStepLimit;  // Left out.
};

struct Options {
  std::filesystem::path folder = {};
  format::Level level = format::Level::kOps;
  bool memory = false;
  bool devices = true;
  StepRange steps = {};
  uint64_t every = 1;
  uint32_t budget_ppm = 0;  // Millionths of the time that recording may add. Zero for no limit.
  uint64_t keep_bytes = kDefaultKeepBytes;
  uint32_t python_rate = kDefaultPythonRate;  // Samples a second. Zero takes none.
  /// Whether the rate may fall while modules account for nearly all the time.
  bool python_rate_adapts = true;
  /// The file of the process whose steps this one follows until it takes a step of its own.
  std::filesystem::path leader = {};
  /// The file of the process whose worker this one is, unless it turns out to be a rank.
  std::filesystem::path owner = {};
  /// Whether stopping also stops the processes that follow this one.
  bool ends_followers = true;
  /// Whether child processes record too.
  bool inherited = true;
  /// Off forces the plain writes that otherwise serve only where a file cannot be mapped.
  bool try_mapping = true;
  /// Whether the file is meant to be deleted while it is being written.
  bool is_temporary = false;

  /// Fixes it. Throws as the parsers below do.
  void set_python_rate(std::string_view text);
  [[nodiscard]] format::Level level_in(uint64_t step) const;
};

// These throw std::invalid_argument with a message for the user.
format::Level parse_level(std::string_view text);
StepRange parse_steps(std::string_view text);
uint64_t parse_size(std::string_view text);
uint32_t parse_budget(std::string_view percent);
void validate(const Options& options);

std::string_view level_name(format::Level level);

/// The environment variable through which spawned processes join their parent's recordings.
inline constexpr const char* kRecordingVariable = "OPSCOPE_RECORDING";
std::string serialize(const std::vector<Options>& recordings);
std::vector<Options> deserialize(std::string_view text);

}  // namespace opscope::record
