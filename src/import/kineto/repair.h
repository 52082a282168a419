// The slow path: rewrites one damaged value as valid JSON, and finds where events start.
#pragma once

#include <string_view>

#include "import/kineto/fault_log.h"
#include "io/json.h"

namespace opscope::kineto {

struct Repair {
  enum class RepairOutcome : uint8_t { kRepaired, kIncomplete, kFailed, kTooDeep };

  RepairOutcome outcome = RepairOutcome::kFailed;
  size_t length = 0;  // Of the damaged value.
  Faults faults = 0;
  json::Padded valid = {};
};

enum class ValueType : uint8_t { kEvent, kTopLevelValue };

/// Repairs the value that the padded `text` starts with. Unless it `is_last`, more text may follow,
/// and the outcome is kIncomplete wherever that could change it.
Repair repair(std::string_view text, ValueType place, bool is_last);

/// Whether an object with one of an event's keys opens here.
bool opens_event(const char* at);
/// Whether it also stands where an event would: after another object or at the start of a line.
/// This is a guess, which an array of objects inside an event can fool.
bool is_event_start(std::string_view text, size_t at);

}  // namespace opscope::kineto
