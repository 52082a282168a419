// The ways to fill in requested results from traces. All but analyze_to_bytes finalize them. They
// throw io::ReadError if no file can be read, or a file that was named itself cannot be.
#pragma once

#include "analysis/results.h"
#include "query/report.h"

namespace opscope::query {

/// Reads several files at once, and merges them in their order.
void analyze(Traces traces, analysis::Results& results);

/// Reads file after file, and shows the events to `observer` too.
void analyze_in_order(Traces traces, analysis::Results& results, Observer& observer);

/// The two halves of `analyze`, for different machines.
std::string analyze_to_bytes(const std::filesystem::path& file, bool is_named,
                             analysis::Results results);
void merge_from_bytes(std::span<const std::string> files, analysis::Results& results);

}  // namespace opscope::query
