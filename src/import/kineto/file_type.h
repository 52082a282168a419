// Says what a file that is no timeline seems to be. Each text is worded to follow the file's name.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace opscope::kineto {

/// From its first bytes, which do not start a JSON object or a list of them.
std::string describe_text(std::string_view start);

/// From the first keys of a JSON object without a list of events.
std::string describe_object(std::span<const std::string> keys);
/// Whether the keys leave no need to read on.
bool is_known_other_format(std::span<const std::string> keys);

std::string describe_list();

}  // namespace opscope::kineto
