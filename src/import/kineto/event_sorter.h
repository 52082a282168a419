// One process of an imported trace: its events, sorted into lists by thread or stream and by
// category.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <tuple>

#include "import/kineto/parsed_event.h"
#include "import/kineto/shared_string_pool.h"
#include "model/observer.h"

namespace opscope::kineto {

using EventList = std::deque<CompactEvent>;  // It grows without ever holding two copies.

/// Takes a sorted list of spans.
template <class Visit>
void for_each_outermost(const EventList& list, Visit visit) {
  int64_t busy_until_ns = INT64_MIN;
  for (const CompactEvent& event : list) {
    if (event.start_ns < busy_until_ns) continue;
    busy_until_ns = event.end_ns();
    visit(event);
  }
}

/// A thread, or a device's stream.
struct EventTrack {
  uint32_t index = 0;  // From one, in the order of the file.
  int64_t pid = 0;
  int64_t tid = 0;
  bool is_stream = false;
  std::map<Category, EventList> lists = {};
  std::vector<ParsedEvent> begun = {};              // Those that wait for their kEnd.
  std::map<StringId, uint64_t> unknown_types = {};  // How many of its scopes have each.

  /// Empty if it has none.
  [[nodiscard]] const EventList& operator[](Category category) const;
};

class EventSorter {
 public:
  /// What a device held just before its first memory event.
  struct MemoryBaseline {
    int64_t time_ns = 0;
    int64_t bytes = 0;
  };

  explicit EventSorter(SharedStringPool& strings) : strings_(strings), cache_(strings) {}

  void add(const ParsedEvent& parsed);
  void add_member(std::string_view key, std::string_view json);
  /// Sorts each list by start, the outer span first, and completes the process's description.
  void sort();

  /// Adds the name if it is new.
  NameIndex name(std::string_view text) { return name_of(cache_.intern(text)); }
  [[nodiscard]] std::string_view text(StringId id) const { return strings_[id]; }
  [[nodiscard]] bool has(Category category) const;

  /// The first of the tracks with the highest `count(track)`. Null if that is zero.
  template <class Count>
  [[nodiscard]] const EventTrack* track_with_most(Count count) const {
    const EventTrack* best = nullptr;
    size_t most = 0;
    for (const EventTrack& track : tracks) {
      if (const size_t own = count(track); own > most) {
        most = own;
        best = &track;
      }
    }
    return best;
  }
  [[nodiscard]] const EventTrack* track_with_most(Category category) const {
    return track_with_most([category](const EventTrack& it) { return it[category].size(); });
  }

  Process process;
  std::deque<EventTrack> tracks;
  std::map<int32_t, MemoryBaseline> baselines;
  bool has_details = false;
  int64_t start_ns = 0;  // Of all the events.
  int64_t end_ns = 0;

 private:
  struct RecentList {
    int64_t pid = 0;
    int64_t tid = 0;
    EventList* list = nullptr;
  };

  NameIndex name_of(StringId id);
  EventTrack& track_of(const ParsedEvent& parsed);
  void pair(const ParsedEvent& parsed);
  void drop_undated_work();
  void drop_device_lanes();
  void name_threads();
  [[nodiscard]] std::string spelled(int64_t id) const;

  SharedStringPool& strings_;
  SharedStringPool::ThreadCache cache_;
  std::vector<NameIndex> names_;  // By StringId.
  std::map<std::tuple<bool, int64_t, int64_t>, EventTrack*> tracks_by_id_;
  std::array<RecentList, static_cast<size_t>(Category::kEnd)> recent_;
  std::map<std::pair<int64_t, int64_t>, StringId> thread_names_;
  std::map<int64_t, StringId> process_names_;
};

}  // namespace opscope::kineto
