// The HTML report: one file that holds its data, style and script.
#pragma once

#include "output/file.h"
#include "output/timeline.h"

namespace opscope::output {

/// Reads the recording twice: for every view, and then for the timelines of the steps that stood
/// out. Returns the summary.
views::Report write_page(const TimelineSource& source, OutputFile& out);

/// Opened first, so that a bad name fails before the recordings are read.
class DiffPage {
 public:
  /// Throws std::invalid_argument unless the name ends in ".html".
  DiffPage(const std::filesystem::path& target, bool replaces);

  void write(const views::Report& diff, const std::filesystem::path& before,
             const std::filesystem::path& after);

 private:
  OutputFile out_;
};

}  // namespace opscope::output
