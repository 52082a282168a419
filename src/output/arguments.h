// A call's arguments as one line of text.
#pragma once

#include <string>

#include "events/model.h"

namespace opscope::output {

/// "input=float32[8, 128], bias=None".
std::string describe_arguments(const events::Signature& signature);

}  // namespace opscope::output
