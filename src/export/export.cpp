#include "export/export.h"

#include <algorithm>
#include <cctype>
#include <stdexcept>

#include "export/chrome.h"
#include "export/folded.h"
#include "export/perfetto.h"
#include "import/trace_files.h"
#include "query/page.h"

namespace opscope::exporter {
namespace {

struct Ending {
  std::string_view text;
  FileFormat format;
  bool may_be_gzipped = false;
};

constexpr std::array kEndings = {
    Ending{".html", FileFormat::kPage},
    Ending{".htm", FileFormat::kPage},
    Ending{".pftrace", FileFormat::kPerfetto, true},
    Ending{".perfetto-trace", FileFormat::kPerfetto, true},
    Ending{".json", FileFormat::kChrome, true},
    Ending{".parquet", FileFormat::kParquet},
    Ending{".folded", FileFormat::kFolded, true},
};

void refuse_own_input(const Export& request) {
  for (const std::filesystem::path& trace : importer::find_traces(request.traces)) {
    std::error_code error;
    if (std::filesystem::equivalent(trace, request.target, error)) {
      throw std::invalid_argument(request.target.string() +
                                  " is one of the traces being read: choose another name");
    }
  }
}

views::Report write_format(FileFormat format, const TimelineSource& source,
                           const ParquetEncoder& parquet, io::OutputFile& out) {
  switch (format) {
    case FileFormat::kPage:
      return query::write_page(source, out);
    case FileFormat::kPerfetto:
      return write_perfetto(source, out);
    case FileFormat::kChrome:
      return write_chrome_json(source.traces, source.steps, out);
    case FileFormat::kFolded:
      return write_folded(source, out);
    case FileFormat::kParquet:
      break;
  }
  views::Report report =
      stream_columns(source, [&](const EventBatch& batch) { out.write(parquet.add(batch)); });
  out.write(parquet.close());
  return report;
}

}  // namespace

FileFormat format_of(const std::filesystem::path& target) {
  std::string name = target.filename();
  const bool is_gzipped = target.extension() == ".gz";
  if (is_gzipped) name = target.stem();
  for (char& letter : name) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  const auto* ending = std::ranges::find_if(kEndings, [&](const Ending& it) {
    return name.ends_with(it.text) && (it.may_be_gzipped || !is_gzipped);
  });
  if (ending != kEndings.end()) return ending->format;
  throw std::invalid_argument("cannot tell a format from the name '" + target.string() +
                              "': end it in .html, .pftrace, .json, .parquet or .folded (.gz may "
                              "follow .pftrace, .json and .folded)");
}

views::Report export_recording(const Export& request, const ParquetEncoder& parquet) {
  const FileFormat format = format_of(request.target);
  refuse_own_input(request);
  io::OutputFile out(request.target, request.replaces);
  views::Report report =
      write_format(format, {request.traces, request.steps, out.folder()}, parquet, out);
  const bool is_slice = request.steps.first != 0 || request.steps.end != StepFilter().end;
  if (is_slice && report.wall_ns == 0) {
    throw std::runtime_error(
        "no recorded step lies in that range of steps: list them with `opscope report TRACE --view "
        "steps`");
  }
  out.commit();
  return report;
}

}  // namespace opscope::exporter
