// The events of torch.distributed, as record/engine.h describes them. They are recorded at every
// level.
#pragma once

#include "record/engine.h"

namespace opscope::record {

uint64_t begin_collective(const CollectiveCall& call) noexcept;
void end_collective(uint64_t key, Text error) noexcept;
void collective_issued(uint64_t key, const void* work) noexcept;
void begin_wait(const void* work) noexcept;
void end_wait(const void* work, Text error) noexcept;

}  // namespace opscope::record
