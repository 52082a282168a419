// Opens a trace file, whole, cut, damaged or still growing, and hands out its intact chunks.
#pragma once

#include <filesystem>
#include <span>
#include <stdexcept>
#include <vector>

#include "format/descriptor.h"
#include "format/format.h"

namespace opscope::format {

/// A file that cannot be read at all. The message names the file, the cause and the next step.
class FileError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct ChunkEntry {
  ChunkHeader header;
  uint64_t offset = 0;
  std::vector<uint8_t> snapshot;  // Of a chunk that a running process is still filling.
};

struct DamageCounts {
  uint64_t damaged_chunks = 0;  // A bad checksum, or bytes that are no chunk.
  uint64_t cut_chunks = 0;      // The file ends inside them; what is there is read.
  uint64_t absent_chunks = 0;   // Written once and no longer found, whatever the reason.
  uint64_t missing_bytes = 0;   // The file is shorter than its StopInfo says.
  bool damaged_stop_info = false;
};

class FileReader {
 public:
  explicit FileReader(const std::filesystem::path& path);

  [[nodiscard]] const StartInfo& start_info() const { return header_.start_info; }
  [[nodiscard]] const StopInfo& stop_info() const { return header_.stop_info; }
  [[nodiscard]] const Workers& workers() const { return header_.workers; }
  [[nodiscard]] uint64_t oom_kills() const { return header_.oom_kills; }
  [[nodiscard]] uint64_t last_step() const { return StepState::unpack(header_.step_state).step; }
  [[nodiscard]] bool is_live() const { return live_; }
  /// What the headers show.
  [[nodiscard]] const DamageCounts& damage() const { return damage_; }

  /// Ordered by stream, then by index.
  [[nodiscard]] std::span<const ChunkEntry> chunks() const { return chunks_; }

  /// Reads a chunk's records into `body`. False, and counted, if they cannot be trusted.
  bool load(const ChunkEntry& chunk, std::vector<uint8_t>& body, DamageCounts& damage) const;
  /// Enough for the chunk's first record, unchecked.
  [[nodiscard]] std::array<uint8_t, kMaxRecordBytes> peek(const ChunkEntry& chunk) const;

 private:
  void read_header();
  void index_chunks();
  size_t read_at(uint64_t offset, void* out, size_t size) const;
  [[nodiscard]] uint64_t file_bytes() const;
  [[noreturn]] void refuse(const std::string& why) const;

  std::filesystem::path path_;
  Descriptor fd_;
  FileHeader header_;
  bool live_ = false;
  std::vector<ChunkEntry> chunks_;
  DamageCounts damage_;
};

}  // namespace opscope::format
