// Reports as JSON.
#pragma once

#include <string>

#include "views/table.h"

namespace opscope::output {

/// Bytes that are not UTF-8 become U+FFFD.
std::string to_json(const views::Report& report);
std::string to_json(const views::Value& value);

}  // namespace opscope::output
