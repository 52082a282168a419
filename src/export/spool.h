// Holds a process's events until it has been read to its end, which is when its modules get their
// names, and gives them back with parents before children. A long process waits on disk.
#pragma once

#include <filesystem>
#include <functional>
#include <unordered_map>
#include <vector>

#include "export/event.h"
#include "format/descriptor.h"

namespace opscope::exporter {

class Spool {
 public:
  static constexpr size_t kBatchEvents = size_t{1} << 14U;

  /// Its file has no name, and is made in `folder` only if one batch is not enough.
  explicit Spool(std::filesystem::path folder, size_t batch_events = kBatchEvents)
      : folder_(std::move(folder)), batch_events_(batch_events) {}

  /// Of two spans with the same start and end, the one added later is the parent.
  void add(Event event);

  /// Each thread's spans come by start, then longest first. Other events keep the order they were
  /// added in. Call it once.
  void replay(const std::function<void(Event&)>& take);

 private:
  struct Batch {
    size_t bytes = 0;
    /// Spans that were still open when the batch was stored, and belong among its own.
    std::vector<Event> late = {};
  };
  /// A thread's latest start in one batch.
  struct Horizon {
    int64_t start_ns;
    size_t batch;
  };

  [[noreturn]] void fail() const;
  void store_batch();
  void load_batch(size_t offset, size_t bytes);

  std::filesystem::path folder_;
  size_t batch_events_;
  format::Descriptor file_;
  std::vector<Event> current_;
  std::vector<Batch> stored_;
  std::unordered_map<uint32_t, std::vector<Horizon>> horizons_;  // By thread, ascending.
  std::string bytes_;
};

}  // namespace opscope::exporter
