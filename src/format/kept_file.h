// A file that stays open inside someone else's program, which may close any descriptor, give its
// number to another file, or write to a number that it takes for its own.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "format/descriptor.h"

namespace opscope::format {

/// Its descriptor has a high number, which the program's own files do not get; it is positioned
/// where write() must fail, so use pwrite() and mappings; and it is identified before each use.
class KeptFile {
 public:
  struct Status {
    int fd;
    uint64_t bytes;
    bool is_deleted;
  };

  /// `flags` are those of open(). Throws std::system_error.
  KeptFile(const std::filesystem::path& path, int flags);
  KeptFile(const KeptFile&) = delete;
  KeptFile& operator=(const KeptFile&) = delete;
  ~KeptFile() { close(); }

  /// Use the descriptor at once. If the program has closed it, this opens the file again, or throws
  /// std::system_error with EBADF.
  Status status();
  [[nodiscard]] bool is_at_its_path() const;
  /// Closes the descriptor only if it is still this file's. Safe in a forked child.
  void close() noexcept;

 private:
  [[nodiscard]] std::optional<Status> identify(int fd) const;
  void keep(Descriptor opened);

  std::filesystem::path path_;
  int access_mode_;
  int fd_ = -1;
  uint64_t device_ = 0;
  uint64_t inode_ = 0;
  off_t position_ = 0;
};

}  // namespace opscope::format
