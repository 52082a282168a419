// Writes a recording to one file, in the format that the file's name asks for.
#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "export/columns.h"

namespace opscope::exporter {

enum class FileFormat : uint8_t { kPage, kPerfetto, kChrome, kParquet, kFolded };

/// Throws std::invalid_argument, with the endings to choose from.
FileFormat format_of(const std::filesystem::path& target);

/// Parquet's library lives in Python. Each function returns the next bytes of the file.
struct ParquetEncoder {
  std::function<std::string(const EventBatch&)> add;
  std::function<std::string()> close;
};

struct Export {
  std::vector<std::filesystem::path> traces;
  std::filesystem::path target;
  StepFilter steps = {};
  bool replaces = false;
};

/// Either the whole file appears, or this throws. The report has no rows, and holds the warnings.
views::Report export_recording(const Export& request, const ParquetEncoder& parquet = {});

}  // namespace opscope::exporter
