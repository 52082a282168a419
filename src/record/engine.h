// The seam between the recorder and the torch adapter. The adapter is compiled on the user's
// machine, perhaps by another compiler, so only plain data and function pointers cross it.
#pragma once

#include <cstdint>

#include "format/format.h"

namespace opscope::record {

struct Text {
  const char* data;
  size_t size;
};

/// One round of the fingerprints that stand for names and arguments.
inline uint64_t mix(uint64_t value) {
  const auto product = static_cast<__uint128_t>(value) * 0x9e3779b97f4a7c15U;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64U);
}

using NameOfSchema = Text (*)(const void* schema);

/// Ties a backward node to the forward code that created it.
struct NodeOrigin {
  uint64_t forward_thread = 0;
  int64_t sequence = -1;
  uint64_t (*parameter)() = nullptr;  // Finds the c10::TensorImpl of an AccumulateGrad, or zero.
  // Only where the span covers the node alone, and the reader must charge the time between nodes.
  int64_t pass = -1;             // Which run of the autograd engine this is.
  uint8_t (*hooks)() = nullptr;  // Finds its format::NodeHooks.
  bool makes_nodes = true;       // False if this pass builds no graph of its own.
};

/// An operator's call at level shapes.
struct DescribedCall {
  const void* schema;  // Null for one that has only a name.
  Text name;
  /// Writes the schema's parameters' names, as the trace holds them, and returns their length.
  size_t (*parameters)(const void* schema, char* out, size_t room);
  uint64_t arguments_fingerprint;
  /// Encodes them in at most format::kMaxArgumentBytes, and returns the length. Seldom needed.
  size_t (*arguments)(const void* key, char* out);
};

/// As in format::CollectiveRecord.
struct CollectiveCall {
  Text name;
  Text group;
  Text dtype;
  uint64_t sequence;
  uint64_t bytes;
  uint64_t peer_and_flags;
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
  void (*begin_described_operator)(const void* key, const DescribedCall& call) noexcept;
  /// At level shapes, follows begin_node: operators inside the node take its forward's line.
  void (*node_described)() noexcept;
  /// Device -1 is the CPU. Report an allocation after it, and a free before it.
  void (*allocated)(const void* address, size_t bytes, int device, bool predates) noexcept;
  void (*freed)(const void* address, int device) noexcept;
  /// The callback that began this span took so many counts of `clock`. Returns how many callbacks
  /// the next one to time is away.
  int32_t (*timed)(const void* key, uint64_t counts) noexcept;
  format::ClockKind clock;
  /// Returns its key, or zero if it is not recorded.
  uint64_t (*begin_collective)(const CollectiveCall& call) noexcept;
  /// `error` is empty unless it has failed.
  void (*end_collective)(uint64_t key, Text error) noexcept;
  void (*collective_issued)(uint64_t key, const void* work) noexcept;
  void (*begin_wait)(const void* work) noexcept;
  void (*end_wait)(const void* work, Text error) noexcept;
};

/// What the recorder calls.
struct Engine {
  /// Registers the callbacks that this level needs, and no others. Called under the recorder's
  /// lock. False in a forked child that cannot change them.
  bool (*set_level)(format::Level level) noexcept;
  uint64_t (*thread_id)() noexcept;
  uint64_t (*next_sequence)() noexcept;
  void (*before_fork)() noexcept;
  /// Times torch's own share of observing one operator, in a tight loop.
  double (*measure_hook_ns)() noexcept;
  /// Starts or stops reporting the CPU's allocations. Called under the recorder's lock.
  void (*set_memory)(bool on) noexcept;
  // These take a c10::TensorImpl.
  /// Reports a tensor's block and its gradient's as older than the recording, and their frees.
  void (*adopt_tensor)(void* tensor) noexcept;
  /// Encodes tensors as arguments, in at most format::kMaxArgumentBytes. Returns the length.
  size_t (*describe_tensors)(void* const* tensors, size_t count, char* out) noexcept;
  bool (*is_grad_enabled)() noexcept;
  /// How many threads an operator may use.
  int (*threads)() noexcept;
  /// For the life of the process. False if this torch cannot.
  bool (*observe_collectives)() noexcept;
  bool (*is_in_backward_pass)() noexcept;
};

using ConnectEngine = const Engine* (*)(const EngineEvents* events);
inline constexpr const char* kConnectEngineSymbol = "opscope_connect_torch";

}  // namespace opscope::record
