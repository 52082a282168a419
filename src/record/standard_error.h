// The program's standard error, for the recorder's few messages.
#pragma once

#include <string_view>

namespace opscope::record {

/// False if it is closed, or if its number has since gone to one of the program's files.
bool has_standard_error() noexcept;

/// Prints one line there. It raises no signal, even if nobody reads it.
void warn(std::string_view message) noexcept;

}  // namespace opscope::record
