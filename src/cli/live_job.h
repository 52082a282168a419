// The commands for a job that is still running.
#pragma once

#include <filesystem>
#include <optional>

#include "format/format.h"

namespace opscope::cli {

struct SetArguments {
  std::filesystem::path folder;
  format::Level level = format::Level::kOps;
  std::optional<uint64_t> steps;
};

void set(const SetArguments& arguments);

struct TopArguments {
  std::filesystem::path folder;
  bool once = false;
};

/// Shows a new frame each second, until no process records.
void top(const TopArguments& arguments);

}  // namespace opscope::cli
