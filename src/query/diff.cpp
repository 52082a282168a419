// Compares a typical step of two recordings.
#include "analysis/diff.h"

#include <stdexcept>

#include "query/analyze.h"
#include "query/report.h"
#include "render/page/page.h"
#include "views/views.h"

namespace opscope::query {
namespace {

analysis::Results profile_steps(Traces traces, const ReportOptions& options) {
  analysis::Results results({.steps = options.steps, .kind = options.kind, .raw = options.raw});
  results.request<analysis::StepProfiles>();
  results.request<analysis::CpuUsageStats>();
  analyze(traces, results);
  if (results.get<analysis::StepProfiles>().profiles.empty()) {
    throw std::runtime_error(traces.front().string() +
                             " holds nothing to compare in the steps asked for");
  }
  return results;
}

analysis::DiffSide side_of(const analysis::Results& results) {
  return {&results.get<analysis::StepProfiles>(),
          analysis::Contention::of(results.get<analysis::CpuUsageStats>()),
          results.overview().main_settings("torch").text("malloc")};
}

}  // namespace

DiffReport make_diff(Traces before, Traces after, const ReportOptions& options,
                     const std::optional<std::filesystem::path>& page, bool replaces_page) {
  if (page && page->extension() != ".html" && page->extension() != ".htm") {
    throw std::invalid_argument("-o takes a name that ends in .html, not '" + page->string() +
                                "'. For other formats, use --format and redirect the output");
  }
  std::optional<io::OutputFile> out;  // First, so that a bad name fails before a long read.
  if (page) out.emplace(*page, replaces_page);
  const analysis::Results old_results = profile_steps(before, options);
  const analysis::Results new_results = profile_steps(after, options);
  const std::vector<analysis::ProfileDiff> diffs =
      analysis::diff_profiles(side_of(old_results), side_of(new_results));
  views::Report report = views::diff_report(old_results, new_results, diffs);
  if (!options.sort.empty()) report.table.sort_by(options.sort);
  if (out) {
    render::write_diff_page(report, before.front(), after.front(), *out);
    out->commit();
  }
  return {std::move(report), analysis::slowest(diffs).slowdown};
}

}  // namespace opscope::query
