#include "cli/commands.h"

#include <fmt/format.h>

#include <csignal>
#include <stdexcept>

#include "cli/supervisor.h"
#include "export/export.h"
#include "render/page/page.h"
#include "views/diff.h"
#include "views/report.h"
#include "views/units.h"

namespace opscope::cli {
namespace {

/// python/opscope/_commands.py takes `words`, and then the traces.
[[noreturn]] void hand_to_python(std::vector<std::string> words, const Reading& reading) {
  words.insert(words.end(), reading.traces.begin(), reading.traces.end());
  exec_command(python_command(std::move(words)));
}

std::string flag_word(bool is_set) { return is_set ? "yes" : ""; }

}  // namespace

// The installer gives this entry point the right interpreter, wherever that is.
std::vector<std::string> python_command(std::vector<std::string> words) {
  const std::string helper = "opscope-python";
  std::error_code error;
  const auto beside = std::filesystem::read_symlink("/proc/self/exe", error).parent_path() / helper;
  words.insert(words.begin(), std::filesystem::exists(beside, error) ? beside.string() : helper);
  return words;
}

StepFilter Reading::filter() const {
  const record::StepRange range = steps.empty() ? record::StepRange() : record::parse_steps(steps);
  return {range.first, range.end};
}

void report(ReportArguments arguments) {
  views::Query& query = arguments.query;
  if (arguments.ray_address) {
    hand_to_python({"ray", *arguments.ray_address, arguments.format, query.view, query.sort,
                    std::to_string(query.samples), arguments.reading.steps,
                    query.module ? "=" + *query.module : "", flag_word(query.fold)},
                   arguments.reading);
  }
  query.steps = arguments.reading.filter();
  render::print_report(views::make_report(arguments.reading.paths(), query), arguments.format);
}

void export_file(const ExportArguments& arguments) {
  const auto& [reading, destination] = arguments;
  if (exporter::format_of(destination.file) == exporter::FileFormat::kParquet) {
    hand_to_python({"export", destination.file, reading.steps, flag_word(destination.force)},
                   reading);
  }
  std::signal(SIGXFSZ, SIG_IGN);  // A write past `ulimit -f` then fails as any other does.
  render::print_warnings(exporter::export_recording(
      {reading.paths(), destination.file, reading.filter(), destination.force}));
  say("wrote " + destination.file);
}

void sql(SqlArguments arguments) {
  std::vector<std::string>& words = arguments.reading.traces;
  if (words.size() < 2) {
    throw std::invalid_argument(R"(give a TRACE and a QUERY, as in: opscope sql trace "FROM ops")");
  }
  const std::string query = std::move(words.back());
  words.pop_back();
  hand_to_python({"sql", query, arguments.format, arguments.reading.steps}, arguments.reading);
}

void diff(const DiffArguments& arguments) {
  const std::vector<std::filesystem::path> traces = arguments.reading.paths();
  std::optional<render::DiffPage> page;
  if (!arguments.page.file.empty()) page.emplace(arguments.page.file, arguments.page.force);
  const views::Report report =
      views::make_diff({&traces[0], 1}, {&traces[1], 1},
                       {.sort = arguments.sort, .steps = arguments.reading.filter()});
  if (page) page->write(report, traces[0], traces[1]);
  render::print_report(report, arguments.format);
  if (page) say("wrote " + arguments.page.file);
  const double slowdown = views::slowdown_of(report);
  if (arguments.fail_over_percent && slowdown * 100 > *arguments.fail_over_percent) {
    throw std::runtime_error(fmt::format("a step got {} slower, which is over the limit of {}%",
                                         views::format_share(slowdown),
                                         *arguments.fail_over_percent));
  }
}

}  // namespace opscope::cli
