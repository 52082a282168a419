// A call's arguments as one line of text.
#pragma once

#include <string>

#include "model/observer.h"

namespace opscope::exporter {

/// "input=float32[8, 128], bias=None".
std::string describe_arguments(const Signature& signature);

}  // namespace opscope::exporter
