// The commands of the `opscope` program, once their arguments are parsed. Each throws
// std::invalid_argument for wrong usage, and another exception for a failure.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "record/options.h"
#include "render/printing.h"
#include "views/view.h"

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

/// What every command that reads a recording takes.
struct Reading {
  std::vector<std::string> traces;
  std::string steps;  // "A:B", or empty for all.

  [[nodiscard]] std::vector<std::filesystem::path> paths() const {
    return {traces.begin(), traces.end()};
  }
  [[nodiscard]] StepFilter filter() const;
};

struct Destination {
  std::string file;
  bool force = false;
};

struct ReportArguments {
  Reading reading;
  views::Query query;
  std::string format = "text";
  std::optional<std::string> ray_address;
};

void report(ReportArguments arguments);

struct ExportArguments {
  Reading reading;
  Destination destination;
};

void export_file(const ExportArguments& arguments);

struct SqlArguments {
  Reading reading;  // The query is its last word.
  std::string format = "text";
};

[[noreturn]] void sql(SqlArguments arguments);

struct DiffArguments {
  Reading reading;  // Before, then after.
  std::string format = "text";
  std::string sort;
  std::optional<double> fail_over_percent;
  Destination page;
};

/// A tripped `--fail-over` is a failure.
void diff(const DiffArguments& arguments);

/// The command line that has the Python beside this program carry out `words`.
std::vector<std::string> python_command(std::vector<std::string> words);

using render::say;

}  // namespace opscope::cli
