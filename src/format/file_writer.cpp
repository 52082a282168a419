#include "format/file_writer.h"

#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "format/checksum.h"
#include "format/write_error.h"

namespace opscope::format {
namespace {

[[noreturn]] void fail(int error_number) {
  throw std::system_error(error_number, std::generic_category());
}

size_t whole_blocks(size_t bytes) { return (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes; }

/// A write brings a new range into the page cache in large folios, where a mapping's faults would
/// take it page by page, at three times the cost. If it fails, the faults still do that.
void cache_zeros(int fd, uint64_t offset, size_t bytes) {
  // Not const, which would put it in the binary.
  static std::array<char, size_t{256} << 10U> zeros;
  [[maybe_unused]] const ssize_t written =
      pwrite(fd, zeros.data(), std::min(bytes, zeros.size()), static_cast<off_t>(offset));
}

template <class Header>
Header& header_of(const Region& region) {
  return *reinterpret_cast<Header*>(region.data());
}

}  // namespace

FileWriter::FileWriter(const std::filesystem::path& path, StartInfo start_info, Settings settings)
    : file_(path, O_RDWR | O_CREAT | O_EXCL),
      settings_(settings),
      keep_bytes_(start_info.keep_bytes),
      has_budget_(start_info.budget_ppm != 0) {
  try {
    const int fd = descriptor();
    // Tells readers a running process from a dead one. The header's mapping holds on to the lock if
    // the program closes the descriptor.
    flock(fd, LOCK_EX | LOCK_NB);
    grow(fd, kBlockBytes);
    header_.emplace(fd, 0, kBlockBytes, settings_.try_mapping, has_faulted_);
    checksum_ = start_info.checksum = header_checksum(start_info);
    header_of<FileHeader>(*header_).start_info = start_info;
    flush(*header_, sizeof(FileHeader));
  } catch (...) {
    unlink(path.c_str());
    throw;
  }
}

bool FileWriter::has_own_header() const {
  const StartInfo& start_info = header_of<FileHeader>(*header_).start_info;
  return start_info.magic == kFileMagic && start_info.checksum == checksum_;
}

int FileWriter::descriptor() {
  const KeptFile::Status status = file_.status();
  if (status.is_deleted && !settings_.is_temporary) fail(kFileDeleted);
  if (status.bytes != file_bytes_ || (header_ && !has_own_header())) fail(kFileChanged);
  if (has_faulted_) fail(EIO);
  return status.fd;
}

bool FileWriter::are_mappings_intact() const { return !has_faulted_ && has_own_header(); }

void FileWriter::check_mappings() {
  if (!are_mappings_intact()) descriptor();  // It fails with the cause.
}

std::unique_lock<std::mutex> FileWriter::lock_to_flush(const Region& region) {
  if (region.is_mapped() && are_mappings_intact()) return {};
  std::unique_lock lock(mutex_);
  check_mappings();
  return lock;
}

void FileWriter::flush(const Region& region, size_t bytes) {
  if (!region.is_mapped()) region.write(descriptor(), bytes);
}

// Space is reserved before it is mapped, so that a full disk is told by its own error. Passing the
// file size limit would raise SIGXFSZ.
void FileWriter::grow(int fd, size_t bytes) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && file_bytes_ + bytes > limit.rlim_cur) fail(EFBIG);
  int error_number = EINTR;
  while (error_number == EINTR) {
    error_number = posix_fallocate(fd, static_cast<off_t>(file_bytes_), static_cast<off_t>(bytes));
  }
  if (error_number != 0) {
    file_bytes_ = std::max<uint64_t>(file_bytes_, file_.status().bytes);  // It may have got a part.
    fail(error_number);
  }
  cache_zeros(fd, file_bytes_, bytes);
  file_bytes_ += bytes;
}

// Steps leave an eighth of the file to the newest detail.
FileWriter::FullChunks& FileWriter::chunks_to_drop() {
  return reusable_detail_.bytes > keep_bytes_ / 8 || reusable_.bytes == 0 ? reusable_detail_
                                                                          : reusable_;
}

size_t FileWriter::chunk_bytes(size_t wanted_bytes, size_t needed_bytes) const {
  if (keep_bytes_ != 0) wanted_bytes = std::min<size_t>(wanted_bytes, keep_bytes_ / 16);
  return whole_blocks(std::max(wanted_bytes, needed_bytes));
}

bool FileWriter::may_grow(size_t bytes) const {
  return keep_bytes_ == 0 || file_bytes_ + bytes <= keep_bytes_;
}

std::unique_ptr<Chunk> FileWriter::map_chunk(int fd, uint64_t offset, size_t bytes) {
  return std::make_unique<Chunk>(fd, offset, bytes, settings_.try_mapping, has_faulted_);
}

std::unique_ptr<Chunk> FileWriter::open_chunk(ChunkHeader header, size_t wanted_bytes,
                                              size_t needed_bytes) {
  const std::lock_guard lock(mutex_);
  if (!header_) return nullptr;
  const int fd = descriptor();
  if (spare_) shrink(fd, spare_->region_.offset());
  size_t bytes = chunk_bytes(wanted_bytes, needed_bytes);
  std::unique_ptr<Chunk> chunk;
  if (FullChunks& full = chunks_to_drop();
      !may_grow(bytes) && full.bytes != 0 && full.oldest_first.front().bytes >= needed_bytes) {
    const FullChunk oldest = full.oldest_first.front();
    full.oldest_first.pop_front();
    full.bytes -= bytes = oldest.bytes;
    if (&full == &reusable_) {
      dropped_until_ticks_ = std::max(dropped_until_ticks_, oldest.sealed_ticks);
    }
    chunk = map_chunk(fd, oldest.offset, bytes);
    // The header goes first, so that a death in here leaves empty space and not a damaged chunk.
    __atomic_store_n(&header_of<ChunkHeader>(chunk->region_).magic, 0, __ATOMIC_SEQ_CST);
    std::memset(chunk->region_.data(), 0, bytes);
    flush(chunk->region_, bytes);
  } else {
    grow(fd, bytes);
    chunk = map_chunk(fd, file_bytes_ - bytes, bytes);
  }
  begin(*chunk, header);
  return chunk;
}

void FileWriter::begin(Chunk& chunk, ChunkHeader header) {
  header.bytes = static_cast<uint32_t>(chunk.region_.size());
  header.serial = chunks_;
  header.dropped_until_ticks = dropped_until_ticks_;
  header.checksum = header_checksum(header);
  chunk.header_ = header;
  header.magic = 0;
  auto& stored = header_of<ChunkHeader>(chunk.region_);
  stored = header;
  __atomic_store_n(&stored.magic, kChunkMagic, __ATOMIC_RELEASE);
  flush(chunk.region_, sizeof header);
  ++chunks_;
  open_.insert(&chunk);
}

void FileWriter::seal(Chunk& chunk) {
  const uint8_t* base = chunk.region_.data();
  const auto used = static_cast<size_t>(chunk.cursor_.load(std::memory_order_acquire) - base);
  auto& stored = header_of<ChunkHeader>(chunk.region_);
  chunk.header_.used_bytes = used;
  stored.body_checksum = chunk.header_.body_checksum =
      checksum(base + sizeof stored, used - sizeof stored);
  __atomic_store_n(&stored.used_bytes, used, __ATOMIC_RELEASE);
  flush(chunk.region_, used);
}

// Gives back the unused end of the file. The chunk's thread must have done writing.
void FileWriter::trim(Chunk& chunk) {
  ChunkHeader& header = chunk.header_;
  const size_t bytes = whole_blocks(header.used_bytes);
  const uint64_t offset = chunk.region_.offset();
  const uint64_t end = spare_ ? spare_->region_.offset() : file_bytes_.load();
  if (offset + header.bytes != end || bytes == header.bytes) return;
  const int fd = descriptor();
  header.bytes = static_cast<uint32_t>(bytes);
  header.checksum = header_checksum(header);
  header_of<ChunkHeader>(chunk.region_) = header;
  flush(chunk.region_, sizeof header);
  shrink(fd, offset + bytes);
}

void FileWriter::shrink(int fd, uint64_t file_bytes) {
  spare_.reset();
  if (ftruncate(fd, static_cast<off_t>(file_bytes)) != 0) fail(errno);
  file_bytes_ = file_bytes;
}

void FileWriter::finish(Chunk& chunk, uint64_t now_ticks) {
  install_sigbus_handler();
  if (!has_own_header()) fail(kFileChanged);
  seal(chunk);
  trim(chunk);
  if (keep_bytes_ != 0 && chunk.header_.stream != kDefinitionStream) {
    FullChunks& full = has_budget_ && chunk.header_.holds_detail() ? reusable_detail_ : reusable_;
    full.oldest_first.push_back({chunk.region_.offset(), chunk.header_.bytes, now_ticks});
    full.bytes += chunk.header_.bytes;
  }
}

void FileWriter::finish_chunk(std::unique_ptr<Chunk> chunk, uint64_t now_ticks) {
  const std::lock_guard lock(mutex_);
  if (open_.erase(chunk.get()) == 0) return;
  finish_exchanged();  // It is older, and must be dropped first.
  finish(*chunk, now_ticks);
}

void FileWriter::flush_chunk(const Chunk& chunk) {
  const std::lock_guard stays_open(closing_mutex_);
  if (!header_) return;
  const auto lock = lock_to_flush(chunk.region_);
  flush(chunk.region_, static_cast<size_t>(chunk.cursor_.load() - chunk.region_.data()));
}

void FileWriter::store(size_t offset, uint64_t word) {
  const std::lock_guard stays_open(closing_mutex_);
  if (!header_) return;
  install_sigbus_handler();
  const auto lock = lock_to_flush(*header_);
  __atomic_store_n(reinterpret_cast<uint64_t*>(header_->data() + offset), word, __ATOMIC_RELAXED);
  flush(*header_, sizeof(FileHeader));
}

void FileWriter::check() {
  const std::lock_guard lock(mutex_);
  install_sigbus_handler();
  if (header_) descriptor();
}

void FileWriter::close(Ending ending, int error_number, ClockPair now) noexcept {
  const std::lock_guard closing(closing_mutex_);
  const std::lock_guard lock(mutex_);
  if (!header_) return;
  try {
    if (!has_own_header()) fail(kFileChanged);
    for (Chunk* chunk : open_) seal(*chunk);
    if (spare_ && ending != Ending::kWriteError) shrink(descriptor(), spare_->region_.offset());
    StopInfo stop_info{ending, error_number, now, file_bytes_, chunks_};
    stop_info.checksum = header_checksum(stop_info);
    header_of<FileHeader>(*header_).stop_info = stop_info;
    flush(*header_, sizeof(FileHeader));
    flock(file_.status().fd, LOCK_UN);  // Idle threads' mappings would keep the lock alive.
  } catch (const std::system_error&) {
    // Without its StopInfo the file reads as one that ended abruptly, which it did.
  }
  // Threads go on filling their chunks, and the file may be someone else's by now.
  if (ending == Ending::kWriteError) {
    for (const Chunk* chunk : open_) chunk->region_.detach();
  }
  open_.clear();
  spare_.reset();
  exchanged_.reset();
  reusable_ = reusable_detail_ = {};
  header_.reset();
  file_.close();
}

}  // namespace opscope::format
