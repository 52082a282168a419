// Runs a query: reads the traces, analyses them, and has a view lay the results out. Each function
// throws std::invalid_argument for wrong options, and io::ReadError for an unreadable trace.
#pragma once

#include <filesystem>
#include <span>

#include "analysis/report_options.h"
#include "views/table.h"

namespace opscope::query {

using analysis::ReportOptions;
using Traces = std::span<const std::filesystem::path>;

/// Those that users can ask for.
std::vector<std::string> view_names();

/// Throws unless a user may ask for this.
void check_options(const ReportOptions& options);

/// Reads several files at once.
views::Report make_report(Traces traces, const ReportOptions& options);

/// The two halves of make_report, which may run on different machines with the same build of
/// opscope. A file that cannot be read is an error if the user named it, and otherwise a warning.
std::string reduce_trace(const std::filesystem::path& file, const ReportOptions& options,
                         bool is_named);
views::Report merge_reductions(std::span<const std::string> reductions,
                               const ReportOptions& options);

/// Streams the traces to any observer, file after file. The report has no rows, but says what was
/// read and what was lost.
views::Report run_observer(Traces traces, StepFilter steps, Observer& observer);

struct DiffReport {
  views::Report report;
  double slowdown = 0;  // As a share of a step before.
};

/// Takes the options `steps`, `kind` and `sort`. May write an HTML page as well.
DiffReport make_diff(Traces before, Traces after, const ReportOptions& options,
                     const std::optional<std::filesystem::path>& page, bool replaces_page);

}  // namespace opscope::query
