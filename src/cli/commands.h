// The commands of the `opscope` program, once their arguments are parsed. Each throws
// std::invalid_argument for wrong usage, and another exception for a failure.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "query/report.h"
#include "record/options.h"
#include "render/printing.h"

namespace opscope::cli {

struct RunArguments {
  record::Options options;
  bool force = false;
  /// "SCRIPT ...", "-m MODULE ..." or "-- COMMAND ...".
  std::vector<std::string> program;
  /// The part of argv that comes before it.
  std::span<char*> own_words;
};

[[noreturn]] void run(RunArguments arguments);

/// What the commands that read traces take. Each has flags for only some of it.
struct ReadArguments {
  std::vector<std::string> operands;  // The traces, and for `sql` then the query.
  query::ReportOptions options;
  std::optional<std::string> steps;  // As it was typed.
  std::string format = "text";
  std::string output;
  bool force = false;
  std::optional<std::string> ray_address;
  std::optional<double> fail_over_percent;
};

void report(ReadArguments arguments);
void export_file(const ReadArguments& arguments);
[[noreturn]] void sql(ReadArguments arguments);
/// A tripped `--fail-over` is a failure.
void diff(const ReadArguments& arguments);

/// The command line that has the Python beside this program carry out `words`.
std::vector<std::string> python_command(std::vector<std::string> words);

using render::say;

}  // namespace opscope::cli
