// The byte layout of a trace file, shared by its writer and its reader. docs/trace-format.md
// describes the same layout in prose. All integers are little-endian.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>

namespace opscope::format {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::array<char, 8> kFileMagic = {'O', 'P', 'S', 'C', 'O', 'P', 'E', '\x1a'};
inline constexpr uint32_t kChunkMagic = 0x4b4e4843;  // "CHNK"
inline constexpr uint32_t kFormatVersion = 3;
inline constexpr std::string_view kFileExtension = ".opscope";

/// The file header and every chunk take a whole number of blocks.
inline constexpr size_t kBlockBytes = 4096;
inline constexpr size_t kMaxChunkBytes = size_t{2} << 20;
inline constexpr size_t kMaxTextBytes = size_t{1} << 20;
inline constexpr uint32_t kDefinitionStream = 0;
inline constexpr uint64_t kNoStepLimit = std::numeric_limits<uint64_t>::max();

enum class Level : uint8_t { kOff, kModules, kOps, kShapes };
enum class ClockKind : uint8_t { kMonotonic, kTsc };
enum class Ending : uint32_t { kNone, kStopped, kWriteError };

/// Who counts the steps. A later source overrides an earlier one and starts again from zero.
enum class StepSource : uint8_t { kParent, kAutomatic, kManual };

/// A part of a training step that is neither a module nor an operator.
enum class Phase : uint8_t { kBackward, kOptimizer, kDataWait, kDataFetch, kGc, kCompile };

struct ClockPair {
  uint64_t ticks = 0;
  int64_t monotonic_ns = 0;
};

/// The step that is running and how much of it is recorded. It packs into one word so that other
/// threads and processes can follow it without a lock.
struct Progress {
  uint64_t step = 0;
  Level level = Level::kOff;
  StepSource source = StepSource::kAutomatic;
  bool ended = false;

  [[nodiscard]] constexpr uint64_t pack() const {
    return step << 8U | static_cast<uint64_t>(ended) << 4U | static_cast<uint64_t>(source) << 2U |
           static_cast<uint64_t>(level);
  }
  static constexpr Progress unpack(uint64_t word) {
    return {word >> 8U, static_cast<Level>(word & 3U), static_cast<StepSource>(word >> 2U & 3U),
            (word >> 4U & 1U) != 0};
  }
};

/// What is known when the file is created.
struct Opening {
  std::array<char, 8> magic = kFileMagic;
  uint32_t version = kFormatVersion;
  uint32_t oldest_reader = 3;
  uint32_t pid = 0;
  uint32_t parent_pid = 0;
  ClockKind clock = ClockKind::kMonotonic;
  Level level = Level::kOps;
  std::array<uint8_t, 6> reserved = {};
  uint64_t first_step = 0;
  uint64_t end_step = kNoStepLimit;
  uint64_t every = 1;
  uint64_t keep_bytes = 0;
  ClockPair calibration;  // At least a millisecond before `start`, which gives the tick rate.
  ClockPair start;
  int64_t start_unix_ns = 0;
  uint64_t checksum = 0;
};

/// Written once, when the recording stops. All zero in the file of a process that died.
struct Closing {
  Ending ending = Ending::kNone;
  int32_t error_number = 0;
  ClockPair stop;
  uint64_t file_bytes = 0;
  uint64_t chunks = 0;
  uint64_t checksum = 0;
};

/// A worker is a descendant of a recorded process, its owner, and is not a rank of its own. The
/// files of an owner's workers share one `keep`. All four words change in place.
struct Workers {
  uint64_t owner = 0;  // In a worker's file: the checksum of its owner's Opening.
  uint64_t rank = 0;   // Plus one.
  // In an owner's file, where its workers keep count.
  uint64_t bytes = 0;
  uint64_t dropped_files = 0;
};

struct FileHeader {
  Opening opening;
  uint64_t progress = 0;  // Updated in place at every step.
  Closing closing;
  Workers workers;
};

struct ChunkHeader {
  uint32_t magic = kChunkMagic;
  uint32_t bytes = 0;   // With this header.
  uint64_t serial = 0;  // Counts the file's chunks in the order they were opened.
  uint32_t stream = 0;  // kDefinitionStream, or one number for each thread.
  uint32_t index = 0;   // Counts the stream's chunks.
  uint64_t os_thread = 0;
  ClockPair opened;  // The first record's time is relative to this.
  uint64_t progress = 0;
  uint64_t dropped_until_ticks = 0;  // Records up to here were overwritten to honour `keep`.
  uint64_t checksum = 0;
  // Zero until the chunk is sealed; until then the records end at the first zero tag.
  uint64_t used_bytes = 0;
  uint64_t body_checksum = 0;
};

static_assert(sizeof(Opening) == 112 && sizeof(Closing) == 48 && sizeof(FileHeader) == 200);
static_assert(sizeof(ChunkHeader) == 88);

/// A record is a tag byte, one varint, then as many varint fields as the tag's top three bits say,
/// so a reader can step over kinds and fields that it does not know. Below kFirstKindWithText the
/// first varint is the ticks since the previous record. From there on it is the length of a text
/// that follows the fields.
enum class Kind : uint8_t {
  // A thread's stream. The first four nest, and kEnd closes the innermost.
  kOperator = 1,  // name
  kNode,          // name, forward thread, sequence number + 1, backward pass + 1, NodeHooks
  kModule,        // module, and the method's name unless it is a call of the module
  kPhase,         // Phase, and for kCompile the name of the compiler's phase
  kEnd,           //
  kEndBelow,      // how many spans opened later stay open
  kScopeBegin,    // name, key, is asynchronous
  kScopeEnd,      // key
  kStep,          // Progress, samples in the step that ended, nanoseconds preempted in it
  kSequence,      // torch's thread id, its next autograd sequence number
  kStillOpen,     // Kind, its first field: restates a span at the top of a chunk
  kNote,          // Note, name: a fact about the compilation that is open
  kCall,          // the slot of a kSignature in this chunk: begins an operator, as kOperator does
  kAllocate,      // address, bytes, device + 1, is older than the records
  kFree,          // address, device + 1
  // A device stream, whose chunks have no thread. Its records are in no order, and their first
  // varint is a zigzag difference. Durations are in ticks.
  kRuntimeCall,  // name, duration, correlation, thread
  kDeviceWork,   // name, duration, correlation, WorkKind, device, stream, bytes
  // The definition stream.
  kName = 24,  // id; text
  kModuleDef,  // id, type name, parent, attribute name, wrapped module, ModuleFlags
  kProperty,   // Property, number; text
  // A thread's stream again.
  kSignature,  // slot, name, the parameters' names, source or 0 for the caller's; arguments
  kInputs,     // ; the tensors that the root module which has just begun was given, as arguments
};

inline constexpr Kind kFirstKindWithText = Kind::kName;
inline constexpr size_t kSignatureSlots = 4096;
inline constexpr size_t kMaxArgumentBytes = 1024;

/// Arguments are a row of values, each this byte and then varints.
enum class ValueTag : uint8_t {
  kNone,
  kFalse,
  kTrue,
  kInteger,  // zigzag
  kReal,     // the bits of a double, with their bytes reversed
  kText,     // length, then the bytes
  kWord,     // the same, for a text that is shown without quotes
  kTensor,   // torch's ScalarType, rank, then each size + 1, or 0 where it is not known
  kList,     // length, how many of the values follow
};

/// Parameters' names are joined by commas. One of these follows a name whose integers are an enum.
inline constexpr char kDtypeMark = '#';
inline constexpr char kLayoutMark = '%';
inline constexpr char kMemoryFormatMark = '&';

enum class WorkKind : uint8_t { kKernel, kCopy, kMemset };

enum class Note : uint8_t { kFunction, kReason, kError, kGraphBreak };
enum NodeHooks : uint8_t { kHasPreHooks = 1, kHasPostHooks = 2 };
enum ModuleFlags : uint8_t { kCompiledModule = 1 };

/// Facts about the process. The last record of each counts, except that notices accumulate.
enum class Property : uint8_t {
  kRole,                  // text
  kRank,                  // number
  kStepSource,            // StepSource
  kNotice,                // text: a feature that was lost, and why
  kOperatorCostPs,        // estimated cost of recording one operator or scope
  kModuleCostPs,          // the same for one module call
  kNoEngine,              // 1 if operators and backward nodes could not be observed
  kNodeCostPs,            // estimated cost of recording one backward node
  kHasMemory,             // 1 if allocations are recorded
  kHasDevices,            // 1 once device work has been
  kDroppedDeviceRecords,  // number
};

inline constexpr std::string_view kDataWorkerRole = "dataloader worker";

inline constexpr size_t kMaxFields = 7;
inline constexpr size_t kMaxVarintBytes = 10;
inline constexpr size_t kMaxRecordBytes = 1 + (1 + kMaxFields) * kMaxVarintBytes;

constexpr uint8_t make_tag(Kind kind, size_t fields) {
  return static_cast<uint8_t>(fields << 5U | static_cast<size_t>(kind));
}

}  // namespace opscope::format
