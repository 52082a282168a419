// One process of an imported trace: its events, sorted into lanes by thread or stream and by kind.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <tuple>

#include "import/kineto/item.h"
#include "model/observer.h"

namespace opscope::kineto {

using Lane = std::deque<CompactEvent>;  // It grows without ever holding two copies.

/// A thread, or a device's stream.
struct Track {
  uint32_t index = 0;  // From one, in the order of the file.
  int64_t pid = 0;
  int64_t tid = 0;
  bool is_stream = false;
  std::map<Kind, Lane> lanes = {};
  std::vector<Item> begun = {};  // Those that wait for their kEnd.

  /// Empty if it has none.
  [[nodiscard]] const Lane& operator[](Kind kind) const;
};

class Timeline {
 public:
  /// What a device held just before its first memory event.
  struct Baseline {
    int64_t time_ns = 0;
    int64_t bytes = 0;
  };

  explicit Timeline(Texts& texts) : texts_(texts), cache_(texts) {}

  void add(const Item& item);
  void add_member(std::string_view key, std::string_view json);
  /// Sorts each lane by start, the outer span first, and completes the process's description.
  void seal();

  /// Adds the name if it is new.
  NameIndex name(std::string_view text) { return name_of(cache_.intern(text)); }
  [[nodiscard]] std::string_view text(TextId id) const { return texts_[id]; }
  [[nodiscard]] bool has(Kind kind) const;

  Process process;
  std::deque<Track> tracks;
  std::map<int32_t, Baseline> baselines;
  bool has_details = false;
  int64_t start_ns = 0;  // Of all the events.
  int64_t end_ns = 0;

 private:
  struct Recent {
    int64_t pid = 0;
    int64_t tid = 0;
    Lane* lane = nullptr;
  };

  NameIndex name_of(TextId id);
  Track& track_of(const Item& item);
  void pair(const Item& item);
  void drop_undated_work();
  void name_threads();

  Texts& texts_;
  Texts::Cache cache_;
  std::vector<NameIndex> names_;  // By TextId.
  std::map<std::tuple<bool, int64_t, int64_t>, Track*> tracks_by_id_;
  std::array<Recent, static_cast<size_t>(Kind::kEnd)> recent_;
  std::map<std::pair<int64_t, int64_t>, TextId> thread_names_;
};

}  // namespace opscope::kineto
