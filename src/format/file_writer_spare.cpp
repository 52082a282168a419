// The part of the FileWriter that lets another thread prepare the next chunk and finish the last.
#include <utility>

#include "format/file_writer.h"

namespace opscope::format {

void FileWriter::finish_exchanged() {
  const std::unique_ptr<Chunk> chunk = std::move(exchanged_);
  if (open_.erase(chunk.get()) != 0) finish(*chunk, exchanged_ticks_);
}

void FileWriter::set_spare_listener(std::function<void()> listener) {
  const std::lock_guard lock(mutex_);
  spare_listener_ = std::move(listener);
}

void FileWriter::request_spare(size_t wanted_bytes) {
  const std::lock_guard lock(mutex_);
  if (!header_ || !header_->is_mapped())
    return;  // A buffer is not written out until it is finished.
  spare_bytes_ = chunk_bytes(wanted_bytes);
  if (spare_listener_ && (exchanged_ || may_grow(spare_bytes_))) spare_listener_();
}

// The oldest chunk is no spare, since it must stay whole until a header says that it has been
// dropped.
void FileWriter::prepare_spare() {
  const std::lock_guard lock(mutex_);
  finish_exchanged();
  if (!header_ || spare_ || spare_bytes_ == 0 || !may_grow(spare_bytes_)) return;
  const int fd = descriptor();
  grow(fd, spare_bytes_);
  spare_ = map_chunk(fd, file_bytes_ - spare_bytes_, spare_bytes_);
}

bool FileWriter::exchange_for_spare(std::unique_ptr<Chunk>& chunk, ChunkHeader header,
                                    size_t wanted_bytes, size_t needed_bytes) {
  const std::lock_guard lock(mutex_);
  if (!chunk || !spare_ || spare_->region_.size() != chunk_bytes(wanted_bytes, needed_bytes))
    return false;
  install_sigbus_handler();
  unblock_sigbus();
  check_mappings();
  begin(*spare_, header);
  exchanged_ = std::exchange(chunk, std::move(spare_));
  exchanged_ticks_ = header.opened.ticks;
  return true;
}

}  // namespace opscope::format
