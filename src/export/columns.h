// The table of events that Parquet files hold and SQL reads, in batches laid out as Arrow's are.
// docs/exporting.md describes the columns.
#pragma once

#include <functional>
#include <vector>

#include "export/text_ids.h"
#include "export/timeline.h"

namespace opscope::exporter {

/// Goes up when a column changes its meaning or leaves. New columns do not count.
inline constexpr int kEventSchemaVersion = 1;

struct EventColumn {
  std::string_view name;
  bool is_text = false;
  std::vector<uint8_t> present = {};  // A bit for each row, the lowest first.
  std::vector<int64_t> numbers = {};
  std::vector<uint32_t> codes = {};  // For a text: positions in the dictionary.
  TextIds dictionary = {};
};

struct EventBatch {
  size_t rows = 0;
  std::vector<EventColumn> columns;
};

/// Sends at least one batch, even if that is empty.
views::Report stream_columns(const TimelineSource& source,
                             const std::function<void(const EventBatch&)>& take);

}  // namespace opscope::exporter
