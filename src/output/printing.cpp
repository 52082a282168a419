#include "output/printing.h"

#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "output/csv.h"
#include "output/file.h"
#include "output/json.h"
#include "output/text.h"

namespace opscope::output {
namespace {

void print_out(const std::string& text) {
  if (!write_all(STDOUT_FILENO, text)) {
    throw std::system_error(errno, std::generic_category(), "cannot write the report");
  }
}

}  // namespace

void print_report(const views::Report& report, std::string_view format) {
  if (format == "json") {
    print_out(to_json(report));
  } else if (format == "csv") {
    print_out(to_csv(report.table));
    write_all(STDERR_FILENO, to_text_remarks(report, Terminal::detect(STDERR_FILENO)));
  } else {
    print_out(to_text(report, Terminal::detect(STDOUT_FILENO)));
  }
}

void print_warnings(const views::Report& report) {
  write_all(STDERR_FILENO, to_text_warnings(report, Terminal::detect(STDERR_FILENO)));
}

void say(std::string_view message) {
  write_all(STDERR_FILENO, "opscope: " + printable(message) + "\n");
}

}  // namespace opscope::output
