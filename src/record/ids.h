// The numbers by which records refer to definitions.
#pragma once

#include <cstdint>

namespace opscope::record {

enum class NameId : uint32_t {};
enum class ModuleId : uint32_t { kNone };
enum class ContextId : uint32_t { kOutside, kUndefined = UINT32_MAX };

}  // namespace opscope::record
