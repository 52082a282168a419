// What the importer keeps of one event of a JSON trace.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/chrome_format.h"
#include "model/string_pool.h"

namespace opscope::kineto {

using chrome::kFarthestTimeNs;
using chrome::kLongestSpanNs;

/// Those that go on a timeline come first, in the order in which equal spans nest.
enum class Category : uint8_t {
  kStep,
  kForward,            // Inferred.
  kFrame,              // Of the user's Python.
  kTorchForwardFrame,  // The `forward` of one of torch's own modules.
  kBackward,
  kModule,
  kScope,
  kOperator,
  kRuntime,
  kMemory,
  kKernel,
  kCopy,
  kMemset,

  kEnd,  // Of the latest event that only began.
  kThreadName,
  kProcessName,
  kLaunchFlow,
  kMetadata,
  kOther,
  // Written by opscope's export.
  kProcess,  // A further process starts here. Its args count as top-level members.
  kMembers,  // So do these args.
  kPayload,  // Only its payload is kept: see model/chrome_format.h.
};

inline bool is_frame(Category category) {
  return category == Category::kFrame || category == Category::kTorchForwardFrame;
}

inline bool is_work(Category category) {
  return category >= Category::kKernel && category <= Category::kMemset;
}

/// A file is in no order, so all of these are in memory at once.
struct CompactEvent {
  int64_t start_ns = 0;
  int64_t duration_ns = 0;  // For kMemory, bytes.
  /// A correlation, a flow's id, an address, a step's number, or a packed SequenceNumber.
  uint64_t id = 0;
  uint32_t name = 0;  // A StringId, until the sorter makes it an index. For kMemory, the device.
  /// A call's arguments and stack, a copy's bytes, or the name that mark_kernels gave a kernel.
  StringId detail = 0;

  [[nodiscard]] int64_t end_ns() const { return start_ns + duration_ns; }
};
static_assert(sizeof(CompactEvent) == 32);

/// Autograd's number, which a forward operator shares with its backward node.
struct SequenceNumber {
  bool is_known = false;
  uint64_t number = 0;
  uint16_t forward_thread = 0;  // In the profiler's own numbering; zero for a forward operator.

  [[nodiscard]] uint64_t pack() const {
    return (is_known ? number + 1 : 0) << 16U | forward_thread;
  }
  static SequenceNumber unpack(uint64_t word) {
    return {word >> 16U != 0, (word >> 16U) - 1, static_cast<uint16_t>(word)};
  }
};

/// A pid or a tid. One that is no number stands as this plus its StringId.
inline constexpr int64_t kNamedId = INT64_MIN;
inline bool is_named(int64_t id) { return id <= kNamedId + UINT32_MAX; }

struct ParsedEvent {
  CompactEvent event;
  int64_t pid = 0;           // For work, the device.
  int64_t tid = 0;           // For work, the stream.
  int64_t total_bytes = -1;  // For kMemory: allocated on the device afterwards, if that is known.
  uint32_t json_bytes = 0;   // Of its text, if that is kept.
  /// Of a scope whose `cat` is none of Kineto's activity types. It may be empty.
  std::optional<StringId> unknown_type = {};
  Category category = Category::kOther;
  bool only_begins = false;
  bool has_time = false;
  bool has_quoted_time = false;
  bool lost_detail = false;
};

/// The events of a piece of text.
struct ParsedBatch {
  std::vector<ParsedEvent> events;
  std::string json;          // The texts that are kept, one after another.
  uint64_t event_count = 0;  // With those that were ignored.

  void clear() {
    events.clear();
    json.clear();
    event_count = 0;
  }
};

}  // namespace opscope::kineto
