// Runs a view over a recording.
#pragma once

#include <filesystem>
#include <span>

#include "views/view.h"

namespace opscope::views {

std::vector<std::string> view_names();

/// Throws std::invalid_argument for a wrong query.
std::unique_ptr<MergingView> make_view(const Query& query);

/// Reads several files at once. Throws std::invalid_argument for a wrong query, and
/// io::ReadError for an unreadable trace.
Report make_report(std::span<const std::filesystem::path> traces, const Query& query);

/// The same, file after file, with a view that is not in the list.
Report run_view(std::span<const std::filesystem::path> traces, const Query& query, View& view);

/// The two halves of make_report, which may run on different machines. A file that cannot be read
/// is an error if the user `named` it, and otherwise a warning of the report.
std::string reduce_trace(const std::filesystem::path& file, const Query& query, bool named);
Report merge_reductions(std::span<const std::string> reductions, const Query& query);

}  // namespace opscope::views
