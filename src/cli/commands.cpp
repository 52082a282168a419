#include "cli/commands.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <stdexcept>

#include "cli/supervisor.h"
#include "model/units.h"
#include "query/export.h"
#include "render/json.h"

namespace opscope::cli {
namespace {

std::vector<std::filesystem::path> paths_of(const ReadArguments& arguments) {
  return {arguments.operands.begin(), arguments.operands.end()};
}

/// Calls a function of python/opscope/_commands.py. Its keyword arguments go as JSON, and the
/// others as words, since a path need not be UTF-8.
[[noreturn]] void call_python(const std::string& function, std::vector<std::string> words,
                              const views::Fields& keywords) {
  words.insert(words.begin(), {function, render::to_json(keywords)});
  exec_command(python_command(std::move(words)));
}

}  // namespace

// The installer gives this entry point the right interpreter, wherever that is.
std::vector<std::string> python_command(std::vector<std::string> words) {
  const std::string helper = "opscope-python";
  std::error_code error;
  const auto beside = std::filesystem::read_symlink("/proc/self/exe", error).parent_path() / helper;
  words.insert(words.begin(), std::filesystem::exists(beside, error) ? beside.string() : helper);
  return words;
}

void report(ReadArguments arguments) {
  if (arguments.ray_address) {
    views::Fields keywords = {{"address", arguments.ray_address}, {"format", arguments.format}};
    arguments.options.for_each([&]<class Option>(const char* name, const Option& option) {
      if constexpr (std::is_same_v<Option, StepFilter>) {
        keywords.emplace_back(name, arguments.steps);
      } else {
        keywords.emplace_back(name, option);
      }
    });
    call_python("ray", arguments.operands, keywords);
  }
  if (arguments.format == "text") arguments.options.step_rows = analysis::StepRows::kShown;
  render::print_report(query::make_report(paths_of(arguments), arguments.options),
                       arguments.format);
}

void export_file(const ReadArguments& arguments) {
  if (query::format_of(arguments.output) == query::FileFormat::kParquet) {
    std::vector<std::string> words = arguments.operands;
    words.insert(words.begin(), arguments.output);
    call_python("export", words, {{"steps", arguments.steps}, {"force", arguments.force}});
  }
  std::signal(SIGXFSZ, SIG_IGN);  // A write past `ulimit -f` then fails as any other does.
  render::print_warnings(query::export_recording(
      {paths_of(arguments), arguments.output, arguments.options, arguments.force}));
  say("wrote " + arguments.output);
}

void sql(ReadArguments arguments) {
  std::vector<std::string>& words = arguments.operands;
  if (words.size() < 2) {
    throw std::invalid_argument(R"(give a TRACE and a QUERY, as in: opscope sql trace "FROM ops")");
  }
  std::rotate(words.begin(), words.end() - 1, words.end());  // The query goes first.
  call_python("sql", words, {{"format", arguments.format}, {"steps", arguments.steps}});
}

void diff(const ReadArguments& arguments) {
  const std::vector<std::filesystem::path> traces = paths_of(arguments);
  std::optional<std::filesystem::path> page;
  if (!arguments.output.empty()) page = arguments.output;
  const auto [report, slowdown] =
      query::make_diff({&traces[0], 1}, {&traces[1], 1}, arguments.options, page, arguments.force);
  render::print_report(report, arguments.format);
  if (page) say("wrote " + arguments.output);
  if (arguments.fail_over_percent && slowdown * 100 > *arguments.fail_over_percent) {
    throw std::runtime_error(fmt::format("a step got {} slower, which is over the limit of {}%",
                                         format_share(slowdown), *arguments.fail_over_percent));
  }
}

}  // namespace opscope::cli
