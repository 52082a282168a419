// Parses the command line of `opscope`.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>
#include <stdexcept>

#include "cli/commands.h"
#include "cli/live_job.h"
#include "cli/supervisor.h"
#include "format/descriptor.h"

namespace opscope::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

using Words = std::vector<std::string>;

/// Adds an option whose text goes through `take`, which throws std::invalid_argument.
void add_parsed(CLI::App& command, const std::string& name, const std::string& value_name,
                const std::string& help, const std::function<void(const std::string&)>& take) {
  command.add_option_function<std::string>(name, take, help)->type_name(value_name);
}

uint64_t parse_positive(const std::string& option, const std::string& text) {
  if (text.empty() || text.size() > 18 ||
      text.find_first_not_of("0123456789") != std::string::npos || std::stoull(text) == 0) {
    throw std::invalid_argument(option + " takes a whole number of at least 1, not '" + text + "'");
  }
  return std::stoull(text);
}

CLI::App* add_run(CLI::App& app, RunArguments& arguments) {
  CLI::App& command = *app.add_subcommand("run", "Record a program, then print a summary");
  command.footer(
      "After the options: SCRIPT [ARGS...], -m MODULE [ARGS...] or -- COMMAND [ARGS...]\n\n"
      "Examples:\n  opscope run train.py --epochs 1\n"
      "  opscope run --steps 10:20 -- torchrun --nproc-per-node 2 train.py");
  record::Options& options = arguments.options;
  add_parsed(command, "-o,--output", "DIR", "The folder to record into (default: a new one)",
             [&](const std::string& text) { options.folder = text; });
  command.add_flag("--force", arguments.force, "Replace the traces in an existing folder");
  add_parsed(command, "--level", "LEVEL",
             "modules, ops (default), or shapes for arguments and lines",
             [&](const std::string& text) { options.level = record::parse_level(text); });
  command.add_flag("--memory", options.memory, "Record allocations too");
  command.add_flag_callback(
      "--no-gpu", [&] { options.devices = false; }, "Leave the GPU's work out");
  add_parsed(command, "--steps", "A:B", "Record only these steps, leaving out B",
             [&](const std::string& text) { options.steps = record::parse_steps(text); });
  add_parsed(command, "--every", "N", "Record operators in one step of N, modules in all",
             [&](const std::string& text) { options.every = parse_positive("--every", text); });
  add_parsed(command, "--budget", "PERCENT",
             "Add at most this much time, by recording only the phases of most steps",
             [&](const std::string& text) { options.budget_ppm = record::parse_budget(text); });
  add_parsed(
      command, "--keep", "SIZE",
      "Keep the newest SIZE of each process, and of its workers together (default 2G; 0 keeps all)",
      [&](const std::string& text) { options.keep_bytes = record::parse_size(text); });
  add_parsed(command, "--python-rate", "HZ",
             "Sample Python's stacks this often (default 25 to 100; 0 takes no samples)",
             [&](const std::string& text) { options.set_python_rate(text); });
  command.callback([&] { run(arguments); });
  return &command;
}

void add_steps(CLI::App& command, ReadArguments& arguments) {
  add_parsed(command, "--steps", "A:B", "Only these steps, leaving out B",
             [&](const std::string& text) {
               const record::StepRange range = record::parse_steps(text);
               arguments.options.steps = {range.first, range.end};
               arguments.steps = text;
             });
}

void add_raw(CLI::App& command, ReadArguments& arguments) {
  command.add_flag("--raw", arguments.options.raw,
                   "Show times as measured, with the recorder's own cost in them");
}

void add_kind(CLI::App& command, ReadArguments& arguments) {
  add_parsed(command, "--kind", "KIND", "Only work of this kind, such as train, eval or decode",
             [&](const std::string& text) { arguments.options.kind = text; });
}

void add_traces(CLI::App& command, ReadArguments& arguments) {
  command
      .add_option("TRACE", arguments.operands,
                  "A recording's folder or files, or torch.profiler's JSON files or their folder")
      ->required();
}

void add_peaks(CLI::App& command, query::ReportOptions& options) {
  command.add_option("--peak-tflops", options.peak_tflops, "The device's peak, for the roofline")
      ->type_name("TFLOP/S");
  command.add_option("--peak-bandwidth", options.peak_bandwidth, "The same for its memory")
      ->type_name("GB/S");
}

void add_format(CLI::App& command, std::string& format) {
  command.add_option("--format", format, "The output format (default: text)")
      ->check(CLI::IsMember({"text", "json", "csv"}));
}

CLI::Option* add_output(CLI::App& command, ReadArguments& arguments, const std::string& help) {
  CLI::Option* file = command.add_option("-o,--output", arguments.output, help)->type_name("FILE");
  command.add_flag("--force", arguments.force, "Replace FILE if it exists");
  return file;
}

void add_report(CLI::App& app, ReadArguments& arguments) {
  CLI::App& command = *app.add_subcommand("report", "Print one view of a recording");
  command.footer(
      "Examples:\n  opscope report trace --view modules --fold\n"
      "  opscope report trace --view ops --module transformer.h.2 --sort total\n"
      "  opscope report /shared/ranks --view gpu --ray auto");
  query::ReportOptions& options = arguments.options;
  add_traces(command, arguments);
  command.add_option("--view", options.view, "The question to answer (default: summary)")
      ->check(CLI::IsMember(query::view_names()));
  add_format(command, arguments.format);
  command.add_option("--sort", options.sort, "A column, such as total, self or calls")
      ->type_name("KEY");
  add_parsed(command, "--samples", "N", "Samples in all the reported steps; adds µs a sample",
             [&](const std::string& text) { options.samples = parse_positive("--samples", text); });
  add_steps(command, arguments);
  add_kind(command, arguments);
  add_parsed(command, "--module", "PATH", "Only what ran in this module",
             [&](const std::string& text) { options.module = text; });
  command.add_flag("--fold", options.fold, "Merge numbered sibling modules of one type");
  command.add_flag("--libraries", options.libraries,
                   "Show the frames of torch and other libraries in the python view");
  add_raw(command, arguments);
  add_peaks(command, options);
  add_parsed(command, "--ray", "ADDRESS", "Read the files on this running Ray cluster",
             [&](const std::string& text) { arguments.ray_address = text; });
  command.callback([&] { report(arguments); });
}

double parse_percent(const std::string& text) {
  double percent = -1;
  const char* end = text.data() + text.size() - (text.ends_with('%') ? 1 : 0);
  if (std::from_chars(text.data(), end, percent).ptr != end || !std::isfinite(percent) ||
      percent < 0) {
    throw std::invalid_argument("--fail-over takes a percentage such as 5, not '" + text + "'");
  }
  return percent;
}

void add_diff(CLI::App& app, ReadArguments& arguments) {
  CLI::App& command = *app.add_subcommand("diff", "Compare two recordings, step for step");
  command.footer(
      "Examples:\n  opscope diff before after\n"
      "  opscope diff before after --fail-over 5 -o diff.html");
  Words& traces = arguments.operands;
  traces.resize(2);
  command.add_option("BEFORE", traces[0], "A recording, or torch.profiler's trace")->required();
  command.add_option("AFTER", traces[1], "The same, after the change")->required();
  add_format(command, arguments.format);
  command.add_option("--sort", arguments.options.sort, "A column, such as change or after")
      ->type_name("KEY");
  add_parsed(command, "--fail-over", "PERCENT",
             "Exit with 1 if a step got slower by more than this, beyond noise",
             [&](const std::string& text) { arguments.fail_over_percent = parse_percent(text); });
  add_raw(command, arguments);
  add_steps(command, arguments);
  add_kind(command, arguments);
  add_output(command, arguments, "Write an HTML page as well");
  command.callback([&] { diff(arguments); });
}

void add_export(CLI::App& app, ReadArguments& arguments) {
  CLI::App& command = *app.add_subcommand("export", "Write an HTML report, a timeline or a table");
  command.footer(
      "FILE's ending chooses the format:\n"
      "  .html     A report in one file, which needs no network\n"
      "  .pftrace  A timeline for Perfetto\n"
      "  .json     A timeline in Chrome's format, as torch.profiler writes\n"
      "  .folded   Stacks for flame graphs\n"
      "  .parquet  A table with a row for each event\n"
      "Add .gz to compress .pftrace, .json or .folded.\n\n"
      "Examples:\n  opscope export trace -o report.html\n"
      "  opscope export trace --steps 37:38 -o slow.pftrace");
  add_traces(command, arguments);
  add_output(command, arguments, "The file to write")->required();
  add_steps(command, arguments);
  add_raw(command, arguments);
  add_peaks(command, arguments.options);
  command.callback([&] { export_file(arguments); });
}

void add_sql(CLI::App& app, ReadArguments& arguments) {
  CLI::App& command = *app.add_subcommand("sql", "Query a recording's events with DuckDB");
  command.footer(
      "The tables are events, ops, modules, steps, kernels, memory, compiles and samples.\n\n"
      "Examples:\n  opscope sql trace \"DESCRIBE ops\"\n"
      "  opscope sql trace \"SELECT name, sum(self_ns) AS ns FROM ops GROUP BY 1 ORDER BY 2 "
      "DESC\"");
  command.add_option("TRACE", arguments.operands,
                     "Traces or an exported Parquet file, then the QUERY");
  add_format(command, arguments.format);
  add_steps(command, arguments);
  command.callback([&] { sql(arguments); });
}

void add_set(CLI::App& app, SetArguments& arguments) {
  CLI::App& command = *app.add_subcommand("set", "Change the level of a job that is running");
  command.footer("Example:\n  opscope set trace --level shapes --for 20");
  command.add_option("TRACE", arguments.folder, "The recording's folder")->required();
  add_parsed(command, "--level", "LEVEL", "modules, ops or shapes",
             [&](const std::string& text) { arguments.level = record::parse_level(text); });
  command.get_option("--level")->required();
  add_parsed(command, "--for", "STEPS", "Go back to the job's own level after this many steps",
             [&](const std::string& text) { arguments.steps = parse_positive("--for", text); });
  command.callback([&] { set(arguments); });
}

void add_top(CLI::App& app, TopArguments& arguments) {
  CLI::App& command = *app.add_subcommand("top", "Watch the latest steps of a job that is running");
  command.footer("Example:\n  opscope top trace");
  command.add_option("TRACE", arguments.folder, "The recording's folder")->required();
  command.add_flag("--once", arguments.once, "Print one frame");
  command.callback([&] { top(arguments); });
}

/// Takes the program and its own arguments off the end of "run ...", so that none is read as ours.
Words split_program(const CLI::App& run_command, Words& words) {
  auto word = words.begin() + 1;
  while (word != words.end() && word->starts_with('-') && *word != "--" && *word != "-m") {
    const CLI::Option* option = run_command.get_option_no_throw(*word++);
    if (option != nullptr && option->get_items_expected_min() > 0 && word != words.end()) ++word;
  }
  Words program(word, words.end());
  words.erase(word, words.end());
  return program;
}

/// A query may open with a comment, "-- ...", which would be read as an option.
void protect_queries(Words& words) {
  for (std::string& word : words) {
    if (word.starts_with("--") && word.find('\n') != std::string::npos) word.insert(0, " ");
  }
}

int parse_and_run(std::span<char*> command_line) {
  Words words(command_line.begin() + 1, command_line.end());
  CLI::App app("A profiler for PyTorch: which layer, operator or step is slow, and why?",
               "opscope");
  app.set_version_flag("--version", "opscope " OPSCOPE_VERSION);
  app.require_subcommand(0, 1);
  app.footer("Example:\n  opscope run train.py");
  RunArguments run_arguments;
  ReadArguments report_arguments;
  ReadArguments diff_arguments;
  ReadArguments export_arguments;
  ReadArguments sql_arguments;
  SetArguments set_arguments;
  TopArguments top_arguments;
  const CLI::App* run_command = add_run(app, run_arguments);
  add_report(app, report_arguments);
  add_diff(app, diff_arguments);
  add_export(app, export_arguments);
  add_sql(app, sql_arguments);
  add_set(app, set_arguments);
  add_top(app, top_arguments);
  app.add_subcommand("doctor", "Check the installation, and calibrate the recorder's cost")
      ->footer("Example:\n  opscope doctor")
      ->callback([] { exec_command(python_command({"doctor"})); });

  if (words.empty()) {
    std::cerr << app.help();
    return kWrongUsage;
  }
  if (words.front() == "run") {
    run_arguments.program = split_program(*run_command, words);
    run_arguments.own_words = command_line.first(1 + words.size());
  }
  if (words.front() == "sql") protect_queries(words);
  std::reverse(words.begin(), words.end());  // As CLI11 takes them.
  try {
    app.parse(words);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw std::invalid_argument(std::string(error.what()) + " (see --help)");
  }
  return 0;
}

}  // namespace
}  // namespace opscope::cli

int main(int argc, char** argv) {
  const opscope::format::StandardStreamGuard streams;
  try {
    return opscope::cli::parse_and_run({argv, argv + argc});
  } catch (const std::invalid_argument& error) {
    opscope::cli::say(error.what());
    return opscope::cli::kWrongUsage;
  } catch (const std::exception& error) {
    opscope::cli::say(error.what());
    return opscope::cli::kFailure;
  }
}
