#include "trace/file_writer.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "trace/checksum.h"

namespace opscope::trace {
namespace {

[[noreturn]] void fail(int error_number) {
  throw std::system_error(error_number, std::generic_category());
}

size_t whole_blocks(size_t bytes) { return (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes; }

template <class Header>
Header& header_of(const Region& region) {
  return *reinterpret_cast<Header*>(region.data());
}

}  // namespace

FileWriter::FileWriter(const std::filesystem::path& path, Opening opening, bool try_mapping)
    : fd_(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666)),
      try_mapping_(try_mapping),
      keep_bytes_(opening.keep_bytes) {
  if (!fd_) fail(errno);
  try {
    flock(fd_.get(), LOCK_EX | LOCK_NB);  // Tells readers a running process from a dead one.
    grow(kBlockBytes);
    header_.emplace(fd_.get(), 0, kBlockBytes, try_mapping_);
    opening.checksum = header_checksum(opening);
    header_of<FileHeader>(*header_).opening = opening;
    header_->flush(fd_.get(), sizeof(FileHeader));
  } catch (...) {
    unlink(path.c_str());
    throw;
  }
}

// Space is reserved before it is mapped: otherwise a full disk arrives as SIGBUS. Likewise,
// passing the file size limit would raise SIGXFSZ.
void FileWriter::grow(size_t bytes) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && file_bytes_ + bytes > limit.rlim_cur) fail(EFBIG);
  int error_number = EINTR;
  while (error_number == EINTR) {
    error_number =
        posix_fallocate(fd_.get(), static_cast<off_t>(file_bytes_), static_cast<off_t>(bytes));
  }
  if (error_number != 0) fail(error_number);
  file_bytes_ += bytes;
}

std::unique_ptr<Chunk> FileWriter::open_chunk(ChunkHeader header, size_t wanted_bytes,
                                              size_t needed_bytes) {
  const std::lock_guard lock(mutex_);
  if (!fd_) return nullptr;
  if (keep_bytes_ != 0) wanted_bytes = std::min<size_t>(wanted_bytes, keep_bytes_ / 16);
  size_t bytes = whole_blocks(std::max(wanted_bytes, needed_bytes));

  std::unique_ptr<Chunk> chunk;
  if (file_bytes_ + bytes > keep_bytes_ && !reusable_.empty() &&
      reusable_.front().bytes >= needed_bytes) {
    const FullChunk oldest = reusable_.front();
    reusable_.pop_front();
    bytes = oldest.bytes;
    dropped_until_ticks_ = std::max(dropped_until_ticks_, oldest.sealed_ticks);
    chunk = std::make_unique<Chunk>(fd_.get(), oldest.offset, bytes, try_mapping_);
    // The header goes first, so that a death in here leaves empty space and not a damaged chunk.
    __atomic_store_n(&header_of<ChunkHeader>(chunk->region_).magic, 0, __ATOMIC_SEQ_CST);
    std::memset(chunk->region_.data(), 0, bytes);
    chunk->region_.flush(fd_.get(), bytes);
  } else {
    grow(bytes);
    chunk = std::make_unique<Chunk>(fd_.get(), file_bytes_ - bytes, bytes, try_mapping_);
  }

  header.bytes = static_cast<uint32_t>(bytes);
  header.serial = chunks_;
  header.dropped_until_ticks = dropped_until_ticks_;
  header.checksum = header_checksum(header);
  header.magic = 0;
  auto& stored = header_of<ChunkHeader>(chunk->region_);
  stored = header;
  __atomic_store_n(&stored.magic, kChunkMagic, __ATOMIC_RELEASE);
  chunk->region_.flush(fd_.get(), sizeof header);
  ++chunks_;
  open_.insert(chunk.get());
  return chunk;
}

void FileWriter::seal(Chunk& chunk) {
  const uint8_t* base = chunk.region_.data();
  const auto used = static_cast<size_t>(chunk.cursor_.load(std::memory_order_acquire) - base);
  auto& header = header_of<ChunkHeader>(chunk.region_);
  header.body_checksum = checksum(base + sizeof header, used - sizeof header);
  __atomic_store_n(&header.used_bytes, used, __ATOMIC_RELEASE);
  chunk.region_.flush(fd_.get(), used);
}

// Gives back the unused end of the file. The chunk's thread must have done writing.
void FileWriter::trim(Chunk& chunk) {
  auto& header = header_of<ChunkHeader>(chunk.region_);
  const size_t bytes = whole_blocks(header.used_bytes);
  const uint64_t offset = chunk.region_.offset();
  if (offset + header.bytes != file_bytes_ || bytes == header.bytes) return;
  ChunkHeader shorter = header;
  shorter.bytes = static_cast<uint32_t>(bytes);
  shorter.checksum = header_checksum(shorter);
  header = shorter;
  chunk.region_.flush(fd_.get(), sizeof header);
  if (ftruncate(fd_.get(), static_cast<off_t>(offset + bytes)) != 0) fail(errno);
  file_bytes_ = offset + bytes;
}

void FileWriter::finish_chunk(std::unique_ptr<Chunk> chunk, uint64_t now_ticks) {
  const std::lock_guard lock(mutex_);
  if (open_.erase(chunk.get()) == 0) return;
  seal(*chunk);
  trim(*chunk);
  const auto& header = header_of<ChunkHeader>(chunk->region_);
  if (keep_bytes_ != 0 && header.stream != kDefinitionStream) {
    reusable_.push_back({chunk->region_.offset(), header.bytes, now_ticks});
  }
}

void FileWriter::flush_chunk(const Chunk& chunk) {
  const std::lock_guard lock(mutex_);
  if (!fd_) return;
  chunk.region_.flush(fd_.get(), static_cast<size_t>(chunk.cursor_.load() - chunk.region_.data()));
}

void FileWriter::publish(Progress progress) {
  const std::lock_guard lock(mutex_);
  if (!fd_) return;
  __atomic_store_n(&header_of<FileHeader>(*header_).progress, progress.pack(), __ATOMIC_RELAXED);
  header_->flush(fd_.get(), sizeof(FileHeader));
}

void FileWriter::close(Ending ending, int error_number, ClockPair now) noexcept {
  const std::lock_guard lock(mutex_);
  if (!fd_) return;
  try {
    for (Chunk* chunk : open_) seal(*chunk);
    Closing closing{ending, error_number, now, file_bytes_, chunks_};
    closing.checksum = header_checksum(closing);
    header_of<FileHeader>(*header_).closing = closing;
    header_->flush(fd_.get(), sizeof(FileHeader));
  } catch (const std::system_error&) {
    // Without its closing the file reads as one that ended abruptly, which it did.
  }
  open_.clear();
  reusable_ = {};
  header_.reset();
  flock(fd_.get(), LOCK_UN);  // Idle threads' mappings would keep the lock alive.
  fd_.close();
}

}  // namespace opscope::trace
