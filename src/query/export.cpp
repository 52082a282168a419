#include "query/export.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <set>
#include <stdexcept>

#include "export/folded.h"
#include "export/perfetto.h"
#include "import/native/recording.h"
#include "import/trace_files.h"
#include "io/output_file.h"
#include "io/read_error.h"
#include "query/analyze.h"
#include "query/chrome_export.h"
#include "query/page.h"
#include "query/report.h"

namespace opscope::query {
namespace {

struct FileEnding {
  std::string_view text;
  FileFormat format;
  bool may_be_gzipped = false;
};

constexpr std::array kEndings = {
    FileEnding{".html", FileFormat::kPage},
    FileEnding{".htm", FileFormat::kPage},
    FileEnding{".pftrace", FileFormat::kPerfetto, true},
    FileEnding{".perfetto-trace", FileFormat::kPerfetto, true},
    FileEnding{".json", FileFormat::kChrome, true},
    FileEnding{".parquet", FileFormat::kParquet},
    FileEnding{".folded", FileFormat::kFolded, true},
};

void refuse_own_input(const ExportRequest& request) {
  for (const std::filesystem::path& trace : importer::find_traces(request.traces)) {
    std::error_code error;
    if (std::filesystem::equivalent(trace, request.target, error)) {
      throw std::invalid_argument(request.target.string() +
                                  " is one of the traces being read: choose another name");
    }
  }
}

/// Only a recording names its host before its events are read.
bool may_span_hosts(const std::vector<std::filesystem::path>& files) {
  if (files.size() < 2) return false;
  std::set<std::string> hosts;
  for (const std::filesystem::path& file : files) {
    try {
      if (!importer::is_recording(file)) return true;
      hosts.insert(native::Recording(file).process.host);
    } catch (const io::ReadError&) {
      continue;  // The export itself reports it.
    }
  }
  hosts.erase("");
  return hosts.size() > 1;
}

HostOffsets measure_host_offsets(const ExportRequest& request) {
  if (!may_span_hosts(importer::find_traces(request.traces))) return {};
  analysis::Results results({.steps = request.options.steps});
  results.request<analysis::CollectiveStats>();
  analyze(request.traces, results);
  return results.get<analysis::CollectiveStats>().host_offsets;
}

views::Report write_format(FileFormat format, const ExportRequest& request,
                           const ParquetEncoder& parquet, io::OutputFile& out) {
  const auto run = [&request](const std::unique_ptr<exporter::TimelineExporter>& exporter) {
    views::Report report = run_observer(request.traces, request.options.steps, *exporter);
    exporter->finish();
    return report;
  };
  switch (format) {
    case FileFormat::kPage:
      return write_page(request.traces, request.options, out);
    case FileFormat::kPerfetto:
      return run(exporter::make_perfetto_exporter(out, measure_host_offsets(request)));
    case FileFormat::kChrome:
      return write_chrome_json(request.traces, request.options.steps, out,
                               measure_host_offsets(request));
    case FileFormat::kFolded:
      return run(exporter::make_folded_exporter(out));
    case FileFormat::kParquet:
      break;
  }
  views::Report report = run(exporter::make_column_exporter(
      out.folder(), [&](const exporter::ColumnBatch& batch) { out.write(parquet.add(batch)); }));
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
  const auto* ending = std::ranges::find_if(kEndings, [&](const FileEnding& it) {
    return name.ends_with(it.text) && (it.may_be_gzipped || !is_gzipped);
  });
  if (ending != kEndings.end()) return ending->format;
  throw std::invalid_argument("cannot tell a format from the name '" + target.string() +
                              "': end it in .html, .pftrace, .json, .parquet or .folded (.gz may "
                              "follow .pftrace, .json and .folded)");
}

views::Report export_recording(const ExportRequest& request, const ParquetEncoder& parquet) {
  const FileFormat format = format_of(request.target);
  check_options(request.options);
  refuse_own_input(request);
  io::OutputFile out(request.target, request.replaces);
  views::Report report = write_format(format, request, parquet, out);
  if (request.options.steps != StepFilter() && report.wall_ns == 0) {
    throw std::runtime_error(
        "no recorded step lies in that range of steps: list them with `opscope report TRACE --view "
        "steps`");
  }
  out.commit();
  return report;
}

}  // namespace opscope::query
