// The HTML report: one file that holds its data, style and script.
#pragma once

#include <filesystem>

#include "analysis/results.h"
#include "io/output_file.h"
#include "render/page/step_choice.h"

namespace opscope::render {

/// Requests the results that the page reads.
void request_page_inputs(analysis::Results& results);

/// Returns the summary, with the warnings of every view that the page holds.
views::Report write_page(std::span<const std::filesystem::path> traces,
                         const analysis::Results& results, const StepChoice& steps,
                         views::Fields timelines, io::OutputFile& out);

void write_diff_page(const views::Report& diff, const std::filesystem::path& before,
                     const std::filesystem::path& after, io::OutputFile& out);

}  // namespace opscope::render
