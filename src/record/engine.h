// The seam between the recorder and the torch adapter. The adapter is compiled on the user's
// machine, perhaps by another compiler, so only plain data and function pointers cross it.
#pragma once

#include <cstdint>

#include "trace/format.h"

namespace opscope::record {

struct Text {
  const char* data;
  size_t size;
};

using NameOfSchema = Text (*)(const void* schema);

/// Ties a backward node to the forward code that created it.
struct NodeOrigin {
  uint64_t forward_thread = 0;
  int64_t sequence = -1;
  // Only where the span covers the node alone, and the reader must charge the time between nodes.
  int64_t pass = -1;  // Which run of the autograd engine this is.
  uint8_t hooks = 0;  // trace::NodeHooks
};

/// What the adapter calls. A key is any address that no other open span has.
struct EngineEvents {
  /// `schema` is an address that stands for one name until forget_schemas() is called.
  void (*begin_schema_operator)(const void* key, const void* schema, NameOfSchema name) noexcept;
  void (*forget_schemas)() noexcept;
  void (*begin_operator)(const void* key, Text name) noexcept;
  void (*begin_node)(const void* key, Text name, const NodeOrigin& origin) noexcept;
  void (*end)(const void* key) noexcept;  // Of an operator or a node.
  void (*begin_scope)(const void* key, Text name, bool asynchronous) noexcept;
  void (*end_scope)(const void* key) noexcept;
};

/// What the recorder calls.
struct Engine {
  /// Registers the callbacks that this level needs, and no others. Called under the recorder's
  /// lock.
  void (*set_level)(trace::Level level) noexcept;
  uint64_t (*thread_id)() noexcept;
  uint64_t (*next_sequence)() noexcept;
  void (*before_fork)() noexcept;
  /// Times torch's own share of observing one operator, in a tight loop.
  double (*measure_hook_ns)() noexcept;
};

using ConnectEngine = const Engine* (*)(const EngineEvents* events);
inline constexpr const char* kConnectEngineSymbol = "opscope_connect_torch";

}  // namespace opscope::record
