// Gives the events of all of a sorter's lists in one order: by start, the outer span first.
#pragma once

#include <algorithm>
#include <vector>

#include "import/kineto/event_sorter.h"

namespace opscope::kineto {

struct ListCursor {
  EventList::const_iterator at;
  EventList::const_iterator end;
  const EventTrack* track;
  Category category;
};

class EventMerger {
 public:
  explicit EventMerger(const EventSorter& sorter) {
    for (const EventTrack& track : sorter.tracks) {
      for (const auto& [category, list] : track.lists) {
        const bool is_merged = category != Category::kStep && !is_frame(category) && !list.empty();
        if (is_merged) cursors_.push_back({list.begin(), list.end(), &track, category});
      }
    }
    std::stable_sort(
        cursors_.begin(), cursors_.end(),
        [](const ListCursor& a, const ListCursor& b) { return a.category < b.category; });
    for (ListCursor& cursor : cursors_) heap_.push_back(entry_of(cursor));
    std::sort(heap_.begin(), heap_.end(), comes_first);
  }

  [[nodiscard]] bool is_done() const { return heap_.empty(); }
  [[nodiscard]] const ListCursor& front() const { return *heap_.front().cursor; }

  // The list in front mostly stays there, which the standard heap could not make use of.
  void advance() {
    ListCursor& cursor = *heap_.front().cursor;
    const bool has_more = ++cursor.at != cursor.end;
    const HeapEntry moved = has_more ? entry_of(cursor) : heap_.back();
    if (!has_more) heap_.pop_back();
    if (heap_.empty()) return;
    size_t hole = 0;
    for (size_t child = 1; child < heap_.size(); child = 2 * hole + 1) {
      if (child + 1 < heap_.size() && comes_first(heap_[child + 1], heap_[child])) ++child;
      if (!comes_first(heap_[child], moved)) break;
      heap_[hole] = heap_[child];
      hole = child;
    }
    heap_[hole] = moved;
  }

 private:
  struct HeapEntry {
    int64_t start_ns;
    int64_t duration_ns;
    ListCursor* cursor;
  };

  static HeapEntry entry_of(ListCursor& cursor) {
    return {cursor.at->start_ns,
            cursor.category >= Category::kRuntime ? -1 : cursor.at->duration_ns, &cursor};
  }

  static bool comes_first(const HeapEntry& a, const HeapEntry& b) {
    if (a.start_ns != b.start_ns) return a.start_ns < b.start_ns;
    return a.duration_ns != b.duration_ns ? a.duration_ns > b.duration_ns : a.cursor < b.cursor;
  }

  std::vector<ListCursor> cursors_;
  std::vector<HeapEntry> heap_;
};

}  // namespace opscope::kineto
