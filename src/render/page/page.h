// The HTML report: one file that holds its data, style and script.
#pragma once

#include "export/timeline.h"
#include "io/output_file.h"

namespace opscope::render {

/// Reads the recording twice: for every view, and then for the timelines of the steps that stood
/// out. Returns the summary.
views::Report write_page(const exporter::TimelineSource& source, io::OutputFile& out);

/// Opened first, so that a bad name fails before the recordings are read.
class DiffPage {
 public:
  /// Throws std::invalid_argument unless the name ends in ".html".
  DiffPage(const std::filesystem::path& target, bool replaces);

  void write(const views::Report& diff, const std::filesystem::path& before,
             const std::filesystem::path& after);

 private:
  io::OutputFile out_;
};

}  // namespace opscope::render
