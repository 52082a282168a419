#include "import/kineto/timeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "io/json.h"

namespace opscope::kineto {
namespace {

constexpr int64_t kLatestBaseNs = 4'000'000'000'000'000'000;  // In 2096.
constexpr ptrdiff_t kSortBufferEvents = ptrdiff_t{1} << 18U;

/// std::stable_sort takes half as much memory again. This takes 8 MiB at most.
template <class Iterator, class Less>
void merge_frugally(Iterator first, Iterator middle, Iterator last, Less less) {
  const auto [left, right] = std::pair(middle - first, last - middle);
  if (left == 0 || right == 0 || !less(*middle, middle[-1])) return;
  if (std::min(left, right) <= kSortBufferEvents)
    return std::inplace_merge(first, middle, last, less);
  const Iterator left_cut =
      left > right ? first + left / 2 : std::upper_bound(first, middle, middle[right / 2], less);
  const Iterator right_cut =
      left > right ? std::lower_bound(middle, last, *left_cut, less) : middle + right / 2;
  const Iterator joint = std::rotate(left_cut, middle, right_cut);
  merge_frugally(first, left_cut, joint, less);
  merge_frugally(joint, right_cut, last, less);
}

/// Stable, and quick for a few runs that are sorted already, as CUPTI's buffers are.
template <class Iterator, class Less>
void sort_frugally(Iterator first, Iterator last, Less less) {
  if (std::is_sorted(first, last, less)) return;
  if (last - first <= 512) return std::stable_sort(first, last, less);
  const Iterator middle = first + (last - first) / 2;
  sort_frugally(first, middle, less);
  sort_frugally(middle, last, less);
  merge_frugally(first, middle, last, less);
}

void sort_lane(Kind kind, Lane& lane) {
  const auto is_before = [kind](const CompactEvent& a, const CompactEvent& b) {
    if (a.start_ns != b.start_ns) return a.start_ns < b.start_ns;
    return kind != Kind::kMemory && a.duration_ns > b.duration_ns;
  };
  if (std::is_sorted(lane.begin(), lane.end(), is_before)) return;
  // Of two equal spans the first is the outer one, unless each was written when it ended.
  const auto ends_before = [](const CompactEvent& a, const CompactEvent& b) {
    return a.end_ns() < b.end_ns();
  };
  if (kind <= Kind::kOperator && std::is_sorted(lane.begin(), lane.end(), ends_before)) {
    std::reverse(lane.begin(), lane.end());
  }
  sort_frugally(lane.begin(), lane.end(), is_before);
}

}  // namespace

const Lane& Track::operator[](Kind kind) const {
  static const Lane empty;
  const auto found = lanes.find(kind);
  return found == lanes.end() ? empty : found->second;
}

bool Timeline::has(Kind kind) const {
  return std::any_of(tracks.begin(), tracks.end(),
                     [kind](const Track& track) { return !track[kind].empty(); });
}

NameIndex Timeline::name_of(TextId id) {
  if (id >= names_.size()) names_.resize(std::max<size_t>(id + 1, names_.size() * 2));
  if (names_[id] == 0) {
    names_[id] = static_cast<NameIndex>(process.names.size());
    process.names.emplace_back(id == 0 ? "(no name)" : texts_[id]);
  }
  return names_[id];
}

Track& Timeline::track_of(const Item& item) {
  Track*& track = tracks_by_id_[{is_work(item.kind), item.pid, item.tid}];
  if (track == nullptr) {
    const auto index = static_cast<uint32_t>(tracks.size() + 1);
    track = &tracks.emplace_back(Track{index, item.pid, item.tid, is_work(item.kind)});
  }
  return *track;
}

void Timeline::pair(const Item& item) {
  // An end does not say whether it is a device's, so its begin waits on the track of a thread.
  std::vector<Item>& begun = track_of({.event = {}, .pid = item.pid, .tid = item.tid}).begun;
  if (item.only_begins) {
    begun.push_back(item);
    return;
  }
  if (begun.empty()) {
    ++process.lost[Loss::kUnmatchedEnds];
    return;
  }
  Item whole = begun.back();
  begun.pop_back();
  whole.only_begins = false;
  whole.event.duration_ns = item.event.start_ns - whole.event.start_ns;
  if (whole.event.duration_ns < 0 || whole.event.duration_ns > kLongestSpanNs) {
    ++process.lost[Loss::kUnmatchedEnds];
  } else {
    add(whole);
  }
}

void Timeline::add(const Item& item) {
  if (item.only_begins || item.kind >= Kind::kEnd) [[unlikely]] {
    if (item.only_begins || item.kind == Kind::kEnd) pair(item);
    if (item.kind == Kind::kThreadName) thread_names_[{item.pid, item.tid}] = item.event.name;
    return;
  }
  Recent& recent = recent_[static_cast<size_t>(item.kind)];
  if (recent.lane == nullptr || recent.pid != item.pid || recent.tid != item.tid) {
    recent = {item.pid, item.tid, &track_of(item).lanes[item.kind]};
  }
  CompactEvent& event = recent.lane->emplace_back(item.event);
  if (item.kind != Kind::kMemory) {
    event.name = name_of(event.name);
    has_details |= event.detail != 0 && !is_work(item.kind);
    if (item.lost_detail) ++process.lost[Loss::kDroppedArguments];
  } else if (item.total_bytes >= 0) {
    const Baseline baseline{event.start_ns,
                            std::min(item.total_bytes, kLongestSpanNs) - event.duration_ns};
    Baseline& known =
        baselines.try_emplace(static_cast<int32_t>(event.name), baseline).first->second;
    if (baseline.time_ns < known.time_ns) known = baseline;
  }
}

void Timeline::add_member(std::string_view key, std::string_view json) {
  if (key == "baseTimeNanoseconds") {
    const int64_t base_ns = json::to_integer(json).value_or(0);
    process.unix_offset_ns = base_ns >= 0 && base_ns <= kLatestBaseNs ? base_ns : 0;
  } else if (key == "distributedInfo") {
    const std::optional<int64_t> rank = json::to_integer(json::member(json, "rank"));
    if (rank && *rank >= 0) process.rank = *rank;
  }
}

// CUPTI gives a start of zero to work that it could not time.
void Timeline::drop_undated_work() {
  constexpr int64_t kHourNs = 3'600'000'000'000;
  int64_t first_ns = INT64_MAX;
  for (const Track& track : tracks) {
    for (const auto& [kind, lane] : track.lanes) {
      if (!track.is_stream) first_ns = std::min(first_ns, lane.front().start_ns);
    }
  }
  if (first_ns < kHourNs || first_ns == INT64_MAX) return;
  uint64_t dropped = 0;
  for (Track& track : tracks) {
    for (auto& [kind, lane] : track.lanes) {
      for (; !lane.empty() && lane.front().start_ns == 0; ++dropped) lane.pop_front();
    }
  }
  if (dropped == 0) return;
  process.lost[Loss::kSkippedEvents] += dropped;
  process.notices.push_back(
      fmt::format("{} has device work without a time (its ts is 0), which is skipped: {} in all.",
                  process.file, dropped));
}

void Timeline::name_threads() {
  const auto spelled = [this](int64_t id) {
    return is_named(id) ? std::string(texts_[static_cast<TextId>(id - kNamedId)])
                        : std::to_string(id);
  };
  size_t most_events = 0;
  std::set<int64_t> launching_pids;
  for (const Track& track : tracks) {
    if (track.is_stream) continue;
    const auto named = thread_names_.find({track.pid, track.tid});
    process.thread_names[track.index] = named != thread_names_.end() && named->second != 0
                                            ? std::string(texts_[named->second])
                                            : "thread " + spelled(track.tid);
    if (!track[Kind::kRuntime].empty()) launching_pids.insert(track.pid);
    const size_t events =
        track[Kind::kOperator].size() + track[Kind::kScope].size() + track[Kind::kRuntime].size();
    if (events <= most_events) continue;
    most_events = events;
    process.pid = is_named(track.pid) ? 0 : static_cast<uint32_t>(track.pid);
  }
  if (launching_pids.size() > 1) {
    process.notices.push_back(fmt::format(
        "{} holds the launches of {} processes, which are read as one, so that devices and "
        "launches may be confused. Give each rank's own file instead.",
        process.file, launching_pids.size()));
  }
}

void Timeline::seal() {
  for (Track& track : tracks) {
    for (auto& [kind, lane] : track.lanes) sort_lane(kind, lane);
    if (!track.begun.empty()) process.lost[Loss::kUnfinishedSpans] += track.begun.size();
  }
  drop_undated_work();
  name_threads();
  start_ns = INT64_MAX;
  end_ns = INT64_MIN;
  for (const Track& track : tracks) {
    for (const auto& [kind, lane] : track.lanes) {
      if (lane.empty() || kind == Kind::kFrame) continue;
      start_ns = std::min(start_ns, lane.front().start_ns);
      for (const CompactEvent& event : lane) {
        end_ns = std::max(end_ns, kind == Kind::kMemory ? event.start_ns : event.end_ns());
      }
    }
  }
  if (start_ns > end_ns) {
    start_ns = end_ns = 0;
    process.notices.push_back(process.file + " holds no call and no work on a device.");
  }
  process.role = "main";
  process.is_imported = true;
  process.level = has_details ? Level::kShapes : Level::kOps;
  process.has_memory = has(Kind::kMemory);
  process.has_devices = has(Kind::kKernel) || has(Kind::kCopy) || has(Kind::kMemset);
}

}  // namespace opscope::kineto
