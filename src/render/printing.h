// Prints as the command line does, whichever front end is at work.
#pragma once

#include <string_view>

#include "views/table.h"

namespace opscope::render {

/// `format` is "text", "json" or "csv". Throws std::system_error if standard output fails.
void print_report(const views::Report& report, std::string_view format);

/// The warnings and losses alone, on standard error.
void print_warnings(const views::Report& report);

/// Prints "opscope: ..." on standard error, with users' text made safe.
void say(std::string_view message);

}  // namespace opscope::render
