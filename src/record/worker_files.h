// Holds the files of one process's workers to one `keep` together, however often they start anew.
#pragma once

#include "format/header_mapping.h"

namespace opscope::record {

/// A worker's side of it. The workers keep count in their owner's header, so that one which starts
/// lists the folder only when there is something to drop.
class WorkerFiles {
 public:
  /// `owner` is the owner's trace, which must have been written on this host.
  explicit WorkerFiles(const std::filesystem::path& owner);

  /// What marks a file as one of these. Zero if the owner's trace is gone, or this is no worker.
  [[nodiscard]] uint64_t owner_id() const { return owner_id_; }
  [[nodiscard]] bool owner_has_rank(uint64_t rank) const;
  /// This process turns out not to be a worker.
  void leave() { owner_id_ = 0; }

  /// Any thread may call it.
  void note_own_size(uint64_t bytes);
  /// If they are over the limit together, removes the oldest files of workers that have ended.
  void drop_oldest(uint64_t keep_bytes);

 private:
  /// Null unless this is a worker of an intact trace.
  [[nodiscard]] format::Workers* counts() const;

  std::filesystem::path folder_;
  format::HeaderMapping header_;
  std::atomic<uint64_t> owner_id_;
  std::atomic<uint64_t> own_bytes_ = 0;
};

}  // namespace opscope::record
