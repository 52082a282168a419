// The table of events that Parquet files hold and SQL reads, in batches laid out as Arrow's are.
// docs/exporting.md describes the columns.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "export/timeline_exporter.h"
#include "model/string_pool.h"

namespace opscope::exporter {

/// Goes up when a column changes its meaning or leaves. New columns do not count.
inline constexpr int kEventSchemaVersion = 1;

struct EventColumn {
  std::string_view name;
  bool is_text = false;
  std::vector<uint8_t> present = {};  // A bit for each row, the lowest first.
  std::vector<int64_t> numbers = {};
  std::vector<uint32_t> codes = {};  // For a text: positions in the dictionary.
  StringPool dictionary = {};
};

struct ColumnBatch {
  size_t rows = 0;
  std::vector<EventColumn> columns;
};

using ColumnBatchSink = std::function<void(const ColumnBatch&)>;

/// It sends at least one batch, even if that is empty.
std::unique_ptr<TimelineExporter> make_column_exporter(std::filesystem::path scratch_folder,
                                                       ColumnBatchSink sink);

}  // namespace opscope::exporter
