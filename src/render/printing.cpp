#include "render/printing.h"

#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "io/output_file.h"
#include "render/csv.h"
#include "render/json.h"
#include "render/text.h"

namespace opscope::render {
namespace {

constexpr size_t kPrintedBytesAtOnce = size_t{1} << 16U;

void print_out(const std::string& text) {
  if (!io::write_all(STDOUT_FILENO, text)) {
    throw std::system_error(errno, std::generic_category(), "cannot write the report");
  }
}

}  // namespace

void print_report(const views::Report& report, std::string_view format) {
  std::string buffer;
  const TextSink sink = [&buffer](std::string_view text) {
    if (buffer.append(text).size() < kPrintedBytesAtOnce) return;
    print_out(buffer);
    buffer.clear();
  };
  if (format == "json") {
    write_json(report, sink);
  } else if (format == "csv") {
    write_csv(report.table, sink);
  } else {
    sink(to_text(report, Terminal::detect(STDOUT_FILENO)));
  }
  print_out(buffer);
  if (format != "csv") return;
  io::write_all(STDERR_FILENO, to_text_remarks(report, Terminal::detect(STDERR_FILENO)));
}

void print_warnings(const views::Report& report) {
  io::write_all(STDERR_FILENO, to_text_warnings(report, Terminal::detect(STDERR_FILENO)));
}

void say(std::string_view message) {
  io::write_all(STDERR_FILENO, "opscope: " + printable(message) + "\n");
}

}  // namespace opscope::render
