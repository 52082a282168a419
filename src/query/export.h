// Writes a recording to one file, in the format that the file's name asks for.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "analysis/report_options.h"
#include "export/columns.h"
#include "views/table.h"

namespace opscope::query {

enum class FileFormat : uint8_t { kPage, kPerfetto, kChrome, kParquet, kFolded };

/// Throws std::invalid_argument, with the endings to choose from.
FileFormat format_of(const std::filesystem::path& target);

/// Parquet's library lives in Python. Each function returns the next bytes of the file.
struct ParquetEncoder {
  std::function<std::string(const exporter::ColumnBatch&)> add;
  std::function<std::string()> close;
};

struct ExportRequest {
  std::vector<std::filesystem::path> traces;
  std::filesystem::path target;
  analysis::ReportOptions options = {};  // All but `steps` are for the page alone.
  bool replaces = false;
};

/// Either the whole file appears, or this throws. The report has no rows, and holds the warnings.
views::Report export_recording(const ExportRequest& request, const ParquetEncoder& parquet = {});

}  // namespace opscope::query
