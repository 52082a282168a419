// Decodes the arguments of a call as a trace file holds them.
#pragma once

#include <string_view>

#include "model/observer.h"

namespace opscope::native {

/// `parameters` are the names from the operator's schema. Bytes that are cut short or damaged give
/// the arguments before that point. So does a value that a later version wrote, and then it is
/// false.
bool decode_arguments(std::string_view bytes, std::string_view parameters,
                      std::vector<Argument>& arguments);

/// "int64[8, 128], float32[8]".
std::string decode_input_shapes(std::string_view bytes);

}  // namespace opscope::native
