// Holds a process's events until it has been read to its end, which is when its modules get their
// names, and gives them back with parents before children. A long process waits on disk.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "io/file.h"
#include "model/event.h"

namespace opscope::exporter {

class Spool {
 public:
  static constexpr size_t kPageEvents = size_t{1} << 14U;
  using Visitor = std::function<void(const Event& event, std::string_view details)>;

  /// Its file has no name, and is made in `folder` only if one page is not enough.
  explicit Spool(std::filesystem::path folder, size_t page_events = kPageEvents)
      : folder_(std::move(folder)), page_events_(page_events) {}

  /// Of two spans with the same start and end, the one added later is the parent. The event's
  /// signature is not kept: `details` stands for it.
  void add(const Event& event, std::string_view details);

  /// Each thread's spans and samples come by start, then longest first. Other events keep the order
  /// they were added in. Call it once.
  void replay(const Visitor& visit);

 private:
  /// Events, and their details one after another.
  struct SpoolPage {
    std::vector<Event> events;
    std::vector<size_t> detail_ends;
    std::string details;

    void add(const Event& event, std::string_view text);
    void clear();
    [[nodiscard]] std::string_view details_of(size_t index) const;
    void visit_in_order(const Visitor& visit) const;
  };
  struct StoredPage {
    size_t bytes = 0;
    /// Spans that were still open when the page was stored, and belong among its own.
    SpoolPage late = {};
  };
  /// Of one thread's spans in one page.
  struct LatestStart {
    int64_t start_ns;
    size_t page;
  };

  [[noreturn]] void fail() const;
  void store_page();
  void load_page(size_t offset, size_t bytes);

  std::filesystem::path folder_;
  size_t page_events_;
  io::File file_;
  SpoolPage current_;
  std::vector<StoredPage> stored_;
  std::unordered_map<uint32_t, std::vector<LatestStart>> latest_starts_;  // By thread, ascending.
  std::string bytes_;
};

}  // namespace opscope::exporter
