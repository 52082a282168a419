// Runs a view over a recording.
#pragma once

#include <filesystem>
#include <span>

#include "views/view.h"

namespace opscope::views {

std::vector<std::string> view_names();

/// Throws std::invalid_argument for a wrong query, and trace::ReadError for an unreadable trace.
Report make_report(std::span<const std::filesystem::path> traces, const Query& query);

/// The same with a view that is not in the list.
Report run_view(std::span<const std::filesystem::path> traces, const Query& query, View& view);

}  // namespace opscope::views
