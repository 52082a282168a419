// The commands of the `opscope` program, once their arguments are parsed. Each throws
// std::invalid_argument for wrong usage, and another exception for a failure.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "record/options.h"
#include "views/view.h"

namespace opscope::cli {

struct RunArguments {
  record::Options options;
  bool force = false;
  /// "SCRIPT ...", "-m MODULE ..." or "-- COMMAND ...".
  std::vector<std::string> program;
};

[[noreturn]] void run(RunArguments arguments);

void report(const std::vector<std::filesystem::path>& traces, const views::Query& query,
            const std::string& format);

/// The command line that has the Python beside this program carry out `words`.
std::vector<std::string> python_command(std::vector<std::string> words);

/// Prints "opscope: ..." on standard error, with users' text made safe.
void say(std::string_view message);

}  // namespace opscope::cli
