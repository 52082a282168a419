// Gives the events of all of a timeline's lanes in one order: by start, the outer span first.
#pragma once

#include <algorithm>

#include "import/kineto/timeline.h"

namespace opscope::kineto {

class LaneMerger {
 public:
  struct Cursor {
    Lane::const_iterator at;
    Lane::const_iterator end;
    const Track* track;
    Kind kind;
  };

  explicit LaneMerger(const Timeline& timeline) {
    for (const Track& track : timeline.tracks) {
      for (const auto& [kind, lane] : track.lanes) {
        const bool is_played = kind != Kind::kStep && kind != Kind::kFrame && !lane.empty();
        if (is_played) cursors_.push_back({lane.begin(), lane.end(), &track, kind});
      }
    }
    std::stable_sort(cursors_.begin(), cursors_.end(),
                     [](const Cursor& a, const Cursor& b) { return a.kind < b.kind; });
    for (Cursor& cursor : cursors_) heap_.push_back(head_of(cursor));
    std::sort(heap_.begin(), heap_.end(), comes_first);
  }

  [[nodiscard]] bool is_done() const { return heap_.empty(); }
  [[nodiscard]] const Cursor& front() const { return *heap_.front().cursor; }

  // The lane in front mostly stays there, which the standard heap could not make use of.
  void advance() {
    Cursor& cursor = *heap_.front().cursor;
    const bool has_more = ++cursor.at != cursor.end;
    const Head moved = has_more ? head_of(cursor) : heap_.back();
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
  struct Head {
    int64_t start_ns;
    int64_t duration_ns;
    Cursor* cursor;
  };

  static Head head_of(Cursor& cursor) {
    return {cursor.at->start_ns, cursor.kind >= Kind::kRuntime ? -1 : cursor.at->duration_ns,
            &cursor};
  }

  static bool comes_first(const Head& a, const Head& b) {
    if (a.start_ns != b.start_ns) return a.start_ns < b.start_ns;
    return a.duration_ns != b.duration_ns ? a.duration_ns > b.duration_ns : a.cursor < b.cursor;
  }

  std::vector<Cursor> cursors_;
  std::vector<Head> heap_;
};

}  // namespace opscope::kineto
