#include "record/worker_files.h"

#include <algorithm>

#include "format/folder_listing.h"

namespace opscope::record {

WorkerFiles::WorkerFiles(const std::filesystem::path& owner)
    : folder_(owner.parent_path()),
      header_(owner, true),
      owner_id_(header_.is_intact() ? header_.get()->start_info.checksum : 0) {}

format::Workers* WorkerFiles::counts() const {
  return owner_id_ != 0 && header_.is_intact() ? &header_.get()->workers : nullptr;
}

bool WorkerFiles::owner_has_rank(uint64_t rank) const {
  const format::Workers* shared = counts();
  return shared != nullptr && __atomic_load_n(&shared->rank, __ATOMIC_RELAXED) == rank + 1;
}

void WorkerFiles::note_own_size(uint64_t bytes) {
  const uint64_t change = bytes - own_bytes_.exchange(bytes);  // Wraps round if it has shrunk.
  if (format::Workers* shared = change != 0 ? counts() : nullptr) {
    __atomic_fetch_add(&shared->bytes, change, __ATOMIC_RELAXED);
  }
}

void WorkerFiles::drop_oldest(uint64_t keep_bytes) {
  format::Workers* shared = counts();
  if (shared == nullptr || keep_bytes == 0 ||
      __atomic_load_n(&shared->bytes, __ATOMIC_RELAXED) <= keep_bytes) {
    return;
  }
  std::vector<format::ListedFile> files = format::list_folder(folder_);
  std::erase_if(files, [&](const auto& file) { return file.header.workers.owner != owner_id_; });
  std::ranges::sort(files, {},
                    [](const auto& file) { return file.header.start_info.start_unix_ns; });
  uint64_t bytes = 0;
  for (const format::ListedFile& file : files) bytes += file.bytes;
  // Down to less than the limit, so that the next listing is a good many workers away.
  const uint64_t wanted_bytes = bytes > keep_bytes ? keep_bytes / 4 * 3 : bytes;
  for (const format::ListedFile& file : files) {
    if (bytes <= wanted_bytes || file.state != format::ListedFile::State::kEnded) continue;
    bytes -= file.bytes;
    // Workers that start together choose the same files, and one of them succeeds.
    if (unlink(file.path.c_str()) == 0) {
      __atomic_fetch_add(&shared->dropped_files, 1, __ATOMIC_RELAXED);
    }
  }
  __atomic_store_n(&shared->bytes, bytes, __ATOMIC_RELAXED);
}

}  // namespace opscope::record
