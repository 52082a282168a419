// The traces in a folder, as far as their headers tell, for deciding which may be removed.
#pragma once

#include <filesystem>
#include <vector>

#include "format/format.h"

namespace opscope::format {

struct ListedFile {
  enum class State : uint8_t {
    kEnded,
    kRunning,
    kUnknown,  // It has no closing, and its file system has no locks.
  };

  std::filesystem::path path;
  FileHeader header = {};  // As constructed, if the file is no trace.
  uint64_t bytes = 0;
  State state = State::kEnded;
};

/// All but folders that have a trace's extension. Throws std::filesystem::filesystem_error.
std::vector<ListedFile> list_folder(const std::filesystem::path& folder);

}  // namespace opscope::format
