// Prepares the folder that a recording goes into, and keeps other jobs out of it meanwhile.
#pragma once

#include <filesystem>
#include <optional>

#include "format/kept_file.h"
#include "record/job.h"

namespace opscope::record {

/// The claims on a folder are locks on one hidden file in it, so they end with their processes. The
/// last one to be released removes the file.
class FolderClaim {
 public:
  /// Creates the folder, or a new one named after the time if `wanted` is empty, and checks that it
  /// takes files. It is refused while another job records into it, and shared with the other
  /// members of `job`. Otherwise it must be empty unless `force` is set, which removes the traces
  /// in it and nothing else. Throws std::system_error, with EEXIST for a refusal.
  FolderClaim(const std::filesystem::path& wanted, bool force, const Job& job);
  FolderClaim(const FolderClaim&) = delete;
  FolderClaim& operator=(const FolderClaim&) = delete;
  ~FolderClaim() { release(); }

  /// As it was asked for, and so perhaps relative.
  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

  void release() noexcept;
  /// For a forked child, which must leave its parent's claim as it is.
  void disown() noexcept { file_.reset(); }

 private:
  int open_exclusively();
  void claim(bool force, const Job& job);

  std::filesystem::path folder_;
  std::filesystem::path path_;
  std::optional<format::KeptFile> file_;
};

}  // namespace opscope::record
