// The little of CUPTI's binary interface that opscope uses, so that building it needs no CUDA.
// Records have only grown at their ends through CUDA 12 and 13; these are their starts. The tests
// compile every offset and number here against CUPTI's own headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace opscope::cupti {

inline constexpr uint32_t kOldestVersion = 19;        // CUDA 12.0
inline constexpr uint32_t kFinalizesWithGraphs = 24;  // CUDA 12.6
inline constexpr uint32_t kFirstUnknownVersion = 140000;

using Result = uint32_t;
inline constexpr Result kSuccess = 0;
inline constexpr Result kNoMoreRecords = 12;
inline constexpr Result kHasSubscriber = 39;

enum class ActivityKind : uint32_t {
  kCopy = 1,
  kMemset = 2,
  kDriverCall = 4,
  kRuntimeCall = 5,
  kKernel = 10,
  kPeerCopy = 22,
};
enum class Domain : uint32_t { kDriver = 1, kRuntime = 2, kResource = 3 };

inline constexpr uint32_t kForcedFlush = 1;
inline constexpr uint32_t kSystemThreadIds = 1;
inline constexpr uint32_t kApiExit = 1;  // The first word of a callback's data.
inline constexpr uint32_t kGraphNodeCreated = 13;
inline constexpr uint32_t kGraphNodeCloned = 20;

struct GraphData {
  void* graph;
  void* original_graph;
  void* node;
  void* original_node;
};

struct ResourceData {
  void* context;
  void* stream;
  const GraphData* descriptor;
};

struct ApiActivity {
  ActivityKind kind;
  uint32_t callback;
  uint64_t start;
  uint64_t end;
  uint32_t process;
  uint32_t thread;
  uint32_t correlation;
};

struct KernelActivity {
  ActivityKind kind;
  std::array<uint32_t, 3> unused;
  uint64_t start;
  uint64_t end;
  uint64_t completed;
  uint32_t device;
  uint32_t context;
  uint32_t stream;
  std::array<uint32_t, 10> dimensions;
  uint32_t correlation;
  int64_t grid;
  const char* name;
  std::array<uint64_t, 4> launch;
  uint64_t graph_node;
};

/// Of a copy, a peer copy or a memset.
struct TransferActivity {
  ActivityKind kind;
  uint8_t copy_kind;
  uint8_t source_kind;
  uint8_t destination_kind;
  uint8_t flags;
  uint64_t bytes;
  uint64_t start;
  uint64_t end;
  uint32_t device;
  uint32_t context;
  uint32_t stream;
  uint32_t correlation;  // Not of a peer copy.
  uint16_t memset_flags;
  uint16_t memset_kind;
  std::array<uint32_t, 2> unused;
  uint32_t peer_correlation;
};

using RequestBuffer = void (*)(uint8_t** buffer, size_t* bytes, size_t* most_records);
using CompleteBuffer = void (*)(void* context, uint32_t stream, uint8_t* buffer, size_t bytes,
                                size_t used);
using Callback = void (*)(void* user, Domain domain, uint32_t callback, const void* data);

}  // namespace opscope::cupti
