// Estimates what recording one event costs on this machine, so that reports can state their bias.
#pragma once

#include <cstdint>

#include "record/engine.h"

namespace opscope::record {

uint64_t estimate_operator_cost_ps(const Engine& engine);
uint64_t estimate_node_cost_ps(uint64_t operator_cost_ps);
uint64_t estimate_module_cost_ps();

}  // namespace opscope::record
