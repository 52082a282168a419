#include "cli/commands.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "output/csv.h"
#include "output/json.h"
#include "output/text.h"
#include "views/report.h"

namespace opscope::cli {
namespace {

void print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write the report");
  }
}

}  // namespace

void say(std::string_view message) {
  std::fprintf(stderr, "opscope: %s\n", output::printable(message).c_str());
}

// The installer gives this entry point the right interpreter, wherever that is.
std::vector<std::string> python_command(std::vector<std::string> words) {
  const std::string helper = "opscope-python";
  std::error_code error;
  const auto beside = std::filesystem::read_symlink("/proc/self/exe", error).parent_path() / helper;
  words.insert(words.begin(), std::filesystem::exists(beside, error) ? beside.string() : helper);
  return words;
}

void report(const std::vector<std::filesystem::path>& traces, const views::Query& query,
            const std::string& format) {
  const views::Report report = views::make_report(traces, query);
  if (format == "json") {
    print(output::to_json(report));
  } else if (format == "csv") {
    print(output::to_csv(report.table));
    std::fputs(output::to_text_remarks(report, output::Terminal::detect(STDERR_FILENO)).c_str(),
               stderr);
  } else {
    print(output::to_text(report, output::Terminal::detect(STDOUT_FILENO)));
  }
}

}  // namespace opscope::cli
