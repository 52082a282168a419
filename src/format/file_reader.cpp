#include "format/file_reader.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <string>
#include <system_error>
#include <tuple>

#include "format/checksum.h"

namespace opscope::format {
namespace {

bool is_valid(const ChunkHeader& header) {
  return header.magic == kChunkMagic && header.checksum == header_checksum(header) &&
         header.bytes >= kBlockBytes && header.bytes <= kMaxChunkBytes &&
         header.bytes % kBlockBytes == 0;
}

std::string last_error() { return std::generic_category().message(errno); }

std::string describe_foreign(std::string_view start) {
  if (start.starts_with("\x1f\x8b")) return "it is a gzip file";
  if (start.starts_with("PK\x03\x04")) return "it is a zip archive, such as torch.save writes";
  const size_t first = start.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  if (first != std::string_view::npos && (start[first] == '{' || start[first] == '[')) {
    return "it looks like JSON";
  }
  return "it does not start as one does";
}

}  // namespace

FileReader::FileReader(const std::filesystem::path& path)
    : path_(path), fd_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (!fd_) refuse("cannot be opened: " + last_error());
  // Ask before reading the StopInfo, or a process that stops in between would seem to have died.
  live_ = flock(fd_.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  read_header();
  index_chunks();
}

void FileReader::refuse(const std::string& why) const {
  throw FileError(path_.string() + " " + why);
}

uint64_t FileReader::file_bytes() const {
  struct stat status {};
  if (fstat(fd_.get(), &status) != 0) refuse("cannot be read: " + last_error());
  return static_cast<uint64_t>(status.st_size);
}

size_t FileReader::read_at(uint64_t offset, void* out, size_t size) const {
  size_t done = 0;
  while (done < size) {
    const ssize_t got = pread(fd_.get(), static_cast<char*>(out) + done, size - done,
                              static_cast<off_t>(offset + done));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) refuse("cannot be read: " + last_error());
    if (got > 0) done += static_cast<size_t>(got);
  }
  return done;
}

void FileReader::read_header() {
  const size_t got = read_at(0, &header_, sizeof header_);
  if (got == 0)
    refuse("is empty: nothing was recorded into it, it was emptied, or a copy of it failed");
  const StartInfo& start_info = header_.start_info;
  if (std::memcmp(start_info.magic.data(), kFileMagic.data(), std::min(got, kFileMagic.size())) !=
      0) {
    refuse("is not an opscope trace: " +
           describe_foreign({reinterpret_cast<const char*>(&header_), got}) +
           ". Record one with `opscope run`");
  }
  if (got >= offsetof(StartInfo, pid) && start_info.oldest_reader > kFormatVersion) {
    refuse("is too new: it has trace format " + std::to_string(start_info.version) +
           " and this opscope reads up to " + std::to_string(kFormatVersion) + ". Upgrade opscope");
  }
  if (got < sizeof header_) refuse("is cut short inside its header, so it holds no records");
  if (start_info.checksum != header_checksum(start_info)) {
    refuse("has a damaged header, without which its times cannot be read" +
           std::string(start_info.version > kFormatVersion
                           ? "; or it comes from a newer opscope, so try an upgrade"
                           : ""));
  }
  StopInfo& stop_info = header_.stop_info;
  if (stop_info.checksum == header_checksum(stop_info)) {
    live_ = false;
    damage_.missing_bytes = stop_info.file_bytes - std::min(stop_info.file_bytes, file_bytes());
  } else {
    damage_.damaged_stop_info = !live_ && stop_info.checksum != 0;
    stop_info = {};
  }
}

void FileReader::index_chunks() {
  bool in_damage = false;
  uint64_t written = header_.stop_info.chunks;
  // The size is asked anew each time, to reach the definitions that a running process adds for
  // the records already copied.
  for (uint64_t offset = kBlockBytes; offset < file_bytes();) {
    ChunkEntry chunk;
    chunk.offset = offset;
    const size_t got = read_at(offset, &chunk.header, sizeof chunk.header);
    if (got < sizeof chunk.header || !is_valid(chunk.header)) {
      // A chunk that was being opened when the process died has no magic yet, and no records.
      if (got < sizeof chunk.header) {
        ++damage_.cut_chunks;
      } else if (!in_damage && chunk.header.magic != 0) {
        ++damage_.damaged_chunks;
      }
      in_damage = true;
      offset += kBlockBytes;
      continue;
    }
    in_damage = false;
    offset += chunk.header.bytes;
    written = std::max(written, chunk.header.serial + 1);
    if (live_ && chunk.header.used_bytes == 0 && chunk.header.stream != kDefinitionStream) {
      std::vector<uint8_t> body;
      if (!load(chunk, body, damage_)) continue;
      chunk.snapshot = std::move(body);
    }
    chunks_.push_back(std::move(chunk));
  }
  damage_.absent_chunks += written - std::min<uint64_t>(written, chunks_.size());
  std::sort(chunks_.begin(), chunks_.end(), [](const ChunkEntry& a, const ChunkEntry& b) {
    return std::tie(a.header.stream, a.header.index) < std::tie(b.header.stream, b.header.index);
  });
}

std::array<uint8_t, kMaxRecordBytes> FileReader::peek(const ChunkEntry& chunk) const {
  std::array<uint8_t, kMaxRecordBytes> start = {};
  read_at(chunk.offset + sizeof chunk.header, start.data(), start.size());
  return start;
}

bool FileReader::load(const ChunkEntry& chunk, std::vector<uint8_t>& body,
                      DamageCounts& damage) const {
  if (!chunk.snapshot.empty()) {
    body = chunk.snapshot;
    return true;
  }
  const ChunkHeader& header = chunk.header;
  const bool sealed = header.used_bytes != 0;
  const uint64_t used = sealed ? header.used_bytes : header.bytes;
  const bool must_be_sealed = header_.stop_info.ending != Ending::kNone;
  if (used < sizeof header || used > header.bytes || (must_be_sealed && !sealed)) {
    ++damage.damaged_chunks;
    return false;
  }
  body.resize(used - sizeof header);
  const size_t got = read_at(chunk.offset + sizeof header, body.data(), body.size());
  if (live_) {
    ChunkHeader again;
    read_at(chunk.offset, &again, sizeof again);
    if (again.magic != kChunkMagic || again.serial != header.serial) {
      ++damage.absent_chunks;  // Reused while we read.
      return false;
    }
  }
  if (got < body.size()) {
    ++damage.cut_chunks;
    body.resize(got);
  } else if (sealed && !body.empty() && checksum(body.data(), got) != header.body_checksum) {
    ++damage.damaged_chunks;
    return false;
  }
  return true;
}

}  // namespace opscope::format
