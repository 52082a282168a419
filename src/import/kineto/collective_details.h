// What Kineto writes of a collective on its kernel.
#pragma once

#include <string>
#include <string_view>

#include "model/event.h"

namespace opscope::kineto {

/// Starts the details, and no label of a kernel's.
inline constexpr std::string_view kCollectiveMark = "[\"collective\",";

/// A text that equal collectives share, from a kernel's JSON. Empty if that says nothing of it.
std::string collective_details(std::string_view event_json);
CollectiveType parse_collective_details(std::string_view details);

}  // namespace opscope::kineto
