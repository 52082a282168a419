// The layout of a trace file's headers, shared by its writer and its reader. docs/trace-format.md
// describes the same layout in prose. All integers are little-endian.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>

#include "format/records.h"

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
inline constexpr uint32_t kSampleStream = uint32_t{1} << 29U;
/// With a budget, a thread's steps and phases are in a second stream, whose number has this bit
/// too.
inline constexpr uint32_t kStepStreamBit = uint32_t{1} << 28U;
inline constexpr uint64_t kNoStepLimit = std::numeric_limits<uint64_t>::max();

/// Only a budget chooses kSteps, at which steps and their phases alone are recorded.
enum class Level : int8_t { kOff = -1, kSteps, kModules, kOps, kShapes };
enum class ClockKind : uint8_t { kMonotonic, kTsc };
enum class Ending : uint32_t { kNone, kStopped, kWriteError };

/// Who counts the steps. A later source overrides an earlier one and starts again from zero.
enum class StepSource : uint8_t { kParent, kAutomatic, kManual };

struct ClockPair {
  uint64_t ticks = 0;
  int64_t monotonic_ns = 0;
};

/// The step that is running and how much of it is recorded. It packs into one word so that other
/// threads and processes can follow it without a lock.
struct StepState {
  uint64_t step = 0;
  Level level = Level::kOff;
  StepSource source = StepSource::kAutomatic;
  bool ended = false;
  bool is_sample = false;  // It stands for steps at level kSteps too.

  [[nodiscard]] constexpr uint64_t pack() const {
    return step << 8U | static_cast<uint64_t>(is_sample) << 6U |
           static_cast<uint64_t>(level == Level::kSteps) << 5U |
           static_cast<uint64_t>(ended) << 4U | static_cast<uint64_t>(source) << 2U |
           (level == Level::kOff ? 0 : static_cast<uint64_t>(level));
  }
  static constexpr StepState unpack(uint64_t word) {
    const bool is_off = (word & (1U << 5U | 3U)) == 0;
    return {word >> 8U, is_off ? Level::kOff : static_cast<Level>(word & 3U),
            static_cast<StepSource>(word >> 2U & 3U), (word >> 4U & 1U) != 0,
            (word >> 6U & 1U) != 0};
  }
};

/// What is known when the file is created.
struct StartInfo {
  std::array<char, 8> magic = kFileMagic;
  uint32_t version = kFormatVersion;
  uint32_t oldest_reader = 3;
  uint32_t pid = 0;
  uint32_t parent_pid = 0;
  ClockKind clock = ClockKind::kMonotonic;
  Level level = Level::kOps;
  std::array<uint8_t, 2> reserved = {};
  uint32_t budget_ppm = 0;  // Millionths of the time that recording may add. Zero for no limit.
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
struct StopInfo {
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
  uint64_t owner = 0;  // In a worker's file: the checksum of its owner's StartInfo.
  uint64_t rank = 0;   // Plus one.
  // In an owner's file, where its workers keep count.
  uint64_t bytes = 0;
  uint64_t dropped_files = 0;
};

struct FileHeader {
  StartInfo start_info;
  uint64_t step_state = 0;  // Updated in place at every step.
  StopInfo stop_info;
  Workers workers;
  /// Set afterwards by `opscope run`, in a file that has no StopInfo: how many processes of the
  /// job's cgroup the kernel has killed for lack of memory.
  uint64_t oom_kills = 0;
};

struct ChunkHeader {
  uint32_t magic = kChunkMagic;
  uint32_t bytes = 0;   // With this header.
  uint64_t serial = 0;  // Counts the file's chunks in the order they were opened.
  uint32_t stream = 0;  // kDefinitionStream, kSampleStream, or one for each thread.
  uint32_t index = 0;   // Counts the stream's chunks.
  uint64_t os_thread = 0;
  ClockPair opened;  // The first record's time is relative to this.
  uint64_t step_state = 0;
  uint64_t dropped_until_ticks = 0;  // Records up to here were overwritten to honour `keep`.
  uint64_t checksum = 0;
  // Zero until the chunk is sealed; until then the records end at the first zero tag.
  uint64_t used_bytes = 0;
  uint64_t body_checksum = 0;

  /// Whether a recording with a budget may lack it, and still have all its steps.
  [[nodiscard]] bool holds_detail() const {
    return os_thread != 0 && (stream & kStepStreamBit) == 0;
  }
};

static_assert(sizeof(StartInfo) == 112 && sizeof(StopInfo) == 48 && sizeof(FileHeader) == 208);
static_assert(sizeof(ChunkHeader) == 88);

}  // namespace opscope::format
