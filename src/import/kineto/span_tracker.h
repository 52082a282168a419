// Tracks each thread's open spans and its Python stack while its events are emitted.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "import/kineto/event_sorter.h"

namespace opscope::kineto {

class FrameStack {
 public:
  explicit FrameStack(const EventList& frames) : next_(frames.begin()), end_(frames.end()) {}

  /// The outermost first. Time may not go back.
  const std::vector<const CompactEvent*>& open_at(int64_t now_ns) {
    for (; next_ != end_ && next_->start_ns <= now_ns; ++next_) {
      pop_until(next_->start_ns);
      open_.push_back(&*next_);
    }
    pop_until(now_ns);
    return open_;
  }

  /// Null if there is none.
  const CompactEvent* innermost_at(int64_t now_ns) {
    return open_at(now_ns).empty() ? nullptr : open_.back();
  }

 private:
  void pop_until(int64_t time_ns) {
    while (!open_.empty() && open_.back()->end_ns() <= time_ns) open_.pop_back();
  }

  EventList::const_iterator next_;
  EventList::const_iterator end_;
  std::vector<const CompactEvent*> open_;
};

struct ThreadStacks {
  /// One of the spans that a kEnd event counts.
  struct NestedSpan {
    uint64_t serial = 0;
    int64_t call_start_ns = INT64_MIN;  // If it is an operator or a node.
    NameIndex awaited_node = 0;         // If it is a node's range, until the node itself comes.
  };

  uint32_t index;
  FrameStack frames;
  std::vector<NestedSpan> nested = {};
  std::optional<uint64_t> next_sequence = {};

  [[nodiscard]] bool awaits(NameIndex name) const {
    return !nested.empty() && nested.back().awaited_node == name;
  }
};

/// The spans of all threads that have begun, in the order in which they will end.
class SpanTracker {
 public:
  /// Returns a key for it.
  uint64_t add(ThreadStacks& thread, int64_t end_ns, bool is_scope) {
    const PendingEnd span{end_ns, ++serial_, &thread, is_scope};
    spans_.push_back(span);
    auto place = spans_.end() - 1;
    for (; place != spans_.begin() && place[-1].end_ns < end_ns; --place) *place = place[-1];
    *place = span;
    if (!is_scope) thread.nested.push_back({serial_});
    return serial_;
  }

  void end_until(int64_t now_ns, Batch& out) {
    for (; !spans_.empty() && spans_.back().end_ns <= now_ns; spans_.pop_back()) {
      const auto& [end_ns, serial, thread, is_scope] = spans_.back();
      if (is_scope) {
        out.add(EventKind::kScopeEnd, thread->index, end_ns).correlation = serial;
        continue;
      }
      // Rounding to microseconds, and two clocks, let a span outlast the one it began in.
      auto ended = thread->nested.end() - 1;
      while (ended->serial != serial) --ended;
      out.add(EventKind::kEnd, thread->index, end_ns).id =
          static_cast<uint32_t>(thread->nested.end() - 1 - ended);
      thread->nested.erase(ended);
    }
  }

  [[nodiscard]] size_t size() const { return spans_.size(); }
  [[nodiscard]] bool are_all_scopes() const {
    return std::all_of(spans_.begin(), spans_.end(), [](auto& span) { return span.is_scope; });
  }

 private:
  struct PendingEnd {
    int64_t end_ns;
    uint64_t serial;
    ThreadStacks* thread;
    bool is_scope;
  };

  std::vector<PendingEnd> spans_;  // The first to end is last.
  uint64_t serial_ = 0;
};

}  // namespace opscope::kineto
