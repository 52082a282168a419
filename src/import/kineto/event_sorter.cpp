#include "import/kineto/event_sorter.h"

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
void merge_in_place(Iterator first, Iterator middle, Iterator last, Less less) {
  const auto [left, right] = std::pair(middle - first, last - middle);
  if (left == 0 || right == 0 || !less(*middle, middle[-1])) return;
  if (std::min(left, right) <= kSortBufferEvents)
    return std::inplace_merge(first, middle, last, less);
  const Iterator left_cut =
      left > right ? first + left / 2 : std::upper_bound(first, middle, middle[right / 2], less);
  const Iterator right_cut =
      left > right ? std::lower_bound(middle, last, *left_cut, less) : middle + right / 2;
  const Iterator joint = std::rotate(left_cut, middle, right_cut);
  merge_in_place(first, left_cut, joint, less);
  merge_in_place(joint, right_cut, last, less);
}

/// Stable, and quick for a few runs that are sorted already, as CUPTI's buffers are.
template <class Iterator, class Less>
void sort_in_place(Iterator first, Iterator last, Less less) {
  if (std::is_sorted(first, last, less)) return;
  if (last - first <= 512) return std::stable_sort(first, last, less);
  const Iterator middle = first + (last - first) / 2;
  sort_in_place(first, middle, less);
  sort_in_place(middle, last, less);
  merge_in_place(first, middle, last, less);
}

void sort_list(Category category, EventList& list) {
  const auto is_before = [category](const CompactEvent& a, const CompactEvent& b) {
    if (a.start_ns != b.start_ns) return a.start_ns < b.start_ns;
    return category != Category::kMemory && a.duration_ns > b.duration_ns;
  };
  if (std::is_sorted(list.begin(), list.end(), is_before)) return;
  // Of two equal spans the first is the outer one, unless each was written when it ended.
  const auto ends_before = [](const CompactEvent& a, const CompactEvent& b) {
    return a.end_ns() < b.end_ns();
  };
  if (category <= Category::kOperator && std::is_sorted(list.begin(), list.end(), ends_before)) {
    std::reverse(list.begin(), list.end());
  }
  sort_in_place(list.begin(), list.end(), is_before);
}

/// Apart from those of a runtime.
bool has_known_calls(const EventTrack& track) {
  size_t count = 0;
  for (const auto& [category, list] : track.lists) {
    if (category != Category::kRuntime) count += list.size();
  }
  for (const auto& entry : track.unknown_types) count -= entry.second;
  return count != 0;
}

std::string listed(const std::map<std::string, uint64_t>& counts) {
  constexpr size_t kMostListed = 8;
  std::vector<std::string> items;
  for (const auto& [name, count] : counts) {
    if (items.size() < kMostListed) items.push_back(fmt::format("{:.60} ({})", name, count));
  }
  if (counts.size() > items.size())
    items.push_back(fmt::format("{} more", counts.size() - items.size()));
  return fmt::to_string(fmt::join(items, ", "));
}

}  // namespace

const EventList& EventTrack::operator[](Category category) const {
  static const EventList empty;
  const auto found = lists.find(category);
  return found == lists.end() ? empty : found->second;
}

bool EventSorter::has(Category category) const {
  return std::any_of(tracks.begin(), tracks.end(),
                     [category](const EventTrack& track) { return !track[category].empty(); });
}

NameIndex EventSorter::name_of(StringId id) {
  if (id >= names_.size()) names_.resize(std::max<size_t>(id + 1, names_.size() * 2));
  if (names_[id] == 0) {
    names_[id] = static_cast<NameIndex>(process.names.size());
    process.names.emplace_back(id == 0 ? "(no name)" : strings_[id]);
  }
  return names_[id];
}

EventTrack& EventSorter::track_of(const ParsedEvent& parsed) {
  EventTrack*& track = tracks_by_id_[{is_work(parsed.category), parsed.pid, parsed.tid}];
  if (track == nullptr) {
    const auto index = static_cast<uint32_t>(tracks.size() + 1);
    track =
        &tracks.emplace_back(EventTrack{index, parsed.pid, parsed.tid, is_work(parsed.category)});
  }
  return *track;
}

void EventSorter::pair(const ParsedEvent& parsed) {
  // An end does not say whether it is a device's, so its begin waits on the track of a thread.
  std::vector<ParsedEvent>& begun =
      track_of({.event = {}, .pid = parsed.pid, .tid = parsed.tid}).begun;
  if (parsed.only_begins) {
    begun.push_back(parsed);
    return;
  }
  if (begun.empty()) {
    ++process.lost[Loss::kUnmatchedEnds];
    return;
  }
  ParsedEvent whole = begun.back();
  begun.pop_back();
  whole.only_begins = false;
  whole.event.duration_ns = parsed.event.start_ns - whole.event.start_ns;
  if (whole.event.duration_ns < 0 || whole.event.duration_ns > kLongestSpanNs) {
    ++process.lost[Loss::kUnmatchedEnds];
  } else {
    add(whole);
  }
}

void EventSorter::add(const ParsedEvent& parsed) {
  if (parsed.only_begins || parsed.category >= Category::kEnd) [[unlikely]] {
    if (parsed.only_begins || parsed.category == Category::kEnd) pair(parsed);
    if (parsed.category == Category::kThreadName)
      thread_names_[{parsed.pid, parsed.tid}] = parsed.event.name;
    if (parsed.category == Category::kProcessName) process_names_[parsed.pid] = parsed.event.name;
    return;
  }
  if (parsed.unknown_type) ++track_of(parsed).unknown_types[*parsed.unknown_type];
  RecentList& recent = recent_[static_cast<size_t>(parsed.category)];
  if (recent.list == nullptr || recent.pid != parsed.pid || recent.tid != parsed.tid) {
    recent = {parsed.pid, parsed.tid, &track_of(parsed).lists[parsed.category]};
  }
  CompactEvent& event = recent.list->emplace_back(parsed.event);
  if (parsed.category != Category::kMemory) {
    event.name = name_of(event.name);
    has_details |= event.detail != 0 && !is_work(parsed.category);
    if (parsed.lost_detail) ++process.lost[Loss::kDroppedArguments];
  } else if (parsed.total_bytes >= 0) {
    const MemoryBaseline baseline{event.start_ns,
                                  std::min(parsed.total_bytes, kLongestSpanNs) - event.duration_ns};
    MemoryBaseline& known =
        baselines.try_emplace(static_cast<int32_t>(event.name), baseline).first->second;
    if (baseline.time_ns < known.time_ns) known = baseline;
  }
}

void EventSorter::add_member(std::string_view key, std::string_view json) {
  if (key == chrome::kBaseTimeKey) {
    const int64_t base_ns = json::to_integer(json).value_or(0);
    process.unix_offset_ns = base_ns >= 0 && base_ns <= kLatestBaseNs ? base_ns : 0;
  } else if (key == "deviceProperties" && json.starts_with('[')) {
    const std::vector<std::string_view> devices = json::items(json);
    if (devices.empty()) return;
    process.settings.push_back(
        {{{"subject", "torch"}, {"gpu", json::to_text(json::member(devices.front(), "name"))}}});
  } else if (key == "distributedInfo") {
    const std::optional<int64_t> rank = json::to_integer(json::member(json, "rank"));
    if (rank && *rank >= 0) process.rank = *rank;
  }
}

// CUPTI gives a start of zero to work that it could not time.
void EventSorter::drop_undated_work() {
  constexpr int64_t kHourNs = 3'600'000'000'000;
  int64_t first_ns = INT64_MAX;
  for (const EventTrack& track : tracks) {
    for (const auto& [category, list] : track.lists) {
      if (!track.is_stream) first_ns = std::min(first_ns, list.front().start_ns);
    }
  }
  if (first_ns < kHourNs || first_ns == INT64_MAX) return;
  uint64_t dropped = 0;
  for (EventTrack& track : tracks) {
    for (auto& [category, list] : track.lists) {
      for (; !list.empty() && list.front().start_ns == 0; ++dropped) list.pop_front();
    }
  }
  if (dropped == 0) return;
  process.lost[Loss::kSkippedEvents] += dropped;
  process.notices.push_back(
      fmt::format("{} has device work without a time (its ts is 0), which is skipped: {} in all.",
                  process.file, dropped));
}

std::string EventSorter::spelled(int64_t id) const {
  return is_named(id) ? std::string(strings_[static_cast<StringId>(id - kNamedId)])
                      : std::to_string(id);
}

// A pid is a process if it has events that only the CPU has. A file with none is not Kineto's, and
// its spans are all that there is to show.
void EventSorter::drop_device_lanes() {
  std::set<int64_t> devices;
  std::set<int64_t> hosts;
  for (const EventTrack& track : tracks) {
    if (track.is_stream) {
      devices.insert(track.pid);
    } else if (has_known_calls(track)) {
      hosts.insert(track.pid);
    }
  }
  for (const EventTrack& track : tracks) {
    if (!track[Category::kRuntime].empty() && !devices.contains(track.pid)) hosts.insert(track.pid);
  }
  if (hosts.empty() && devices.empty()) {
    if (process_names_.size() < 2 || tracks.size() < 2) return;
    process.notices.push_back(process.file +
                              " has none of torch.profiler's types of events. Each of its lanes is "
                              "read as a thread of the CPU, even if it is a device's.");
    return;
  }
  std::map<std::string, uint64_t> skipped;
  std::map<std::string, uint64_t> kept;
  for (EventTrack& track : tracks) {
    const auto named = process_names_.find(track.pid);
    const bool has_name = named != process_names_.end() && named->second != 0;
    const std::string lane = has_name ? strings_[named->second] : "pid " + spelled(track.pid);
    // Chrome's format asks for neither a type nor a name.
    const bool is_plain = !has_name && !devices.contains(track.pid) &&
                          track.unknown_types.size() == 1 && track.unknown_types.contains(0);
    const bool is_host = is_plain || hosts.contains(track.pid);
    for (const auto& [type, count] : track.unknown_types) {
      if (is_host && type == 0) continue;  // The profiler before Kineto wrote no types.
      (is_host ? kept : skipped)[type != 0 ? std::string(strings_[type]) : lane] += count;
      process.lost[Loss::kUnknownEvents] += count;
    }
    if (is_host || track.is_stream) continue;
    track.lists.erase(Category::kScope);
    // MTIA shows a thread's wait on the device too.
    if (!hosts.empty()) track.lists.erase(Category::kRuntime);
  }
  if (!skipped.empty()) {
    process.notices.push_back(fmt::format(
        "{} has events of a device or a type that opscope does not know: {}. No view counts them, "
        "so the device's work may be missing.",
        process.file, listed(skipped)));
  }
  if (!kept.empty()) {
    process.notices.push_back(
        fmt::format("{} has events of a type that opscope does not know on the CPU's threads: {}. "
                    "They are read "
                    "as ranges.",
                    process.file, listed(kept)));
  }
}

void EventSorter::name_threads() {
  size_t most_events = 0;
  std::set<int64_t> launching_pids;
  for (const EventTrack& track : tracks) {
    if (track.is_stream) continue;
    const auto named = thread_names_.find({track.pid, track.tid});
    process.thread_names[track.index] = named != thread_names_.end() && named->second != 0
                                            ? std::string(strings_[named->second])
                                            : "thread " + spelled(track.tid);
    if (!track[Category::kRuntime].empty()) launching_pids.insert(track.pid);
    const size_t events = track[Category::kOperator].size() + track[Category::kScope].size() +
                          track[Category::kRuntime].size();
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

void EventSorter::sort() {
  for (EventTrack& track : tracks) {
    for (auto& [category, list] : track.lists) sort_list(category, list);
    if (!track.begun.empty()) process.lost[Loss::kUnfinishedSpans] += track.begun.size();
  }
  drop_device_lanes();
  drop_undated_work();
  name_threads();
  start_ns = INT64_MAX;
  end_ns = INT64_MIN;
  for (const EventTrack& track : tracks) {
    for (const auto& [category, list] : track.lists) {
      if (list.empty() || is_frame(category)) continue;
      start_ns = std::min(start_ns, list.front().start_ns);
      for (const CompactEvent& event : list) {
        end_ns = std::max(end_ns, category == Category::kMemory ? event.start_ns : event.end_ns());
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
  process.has_memory = has(Category::kMemory);
  process.has_devices = has(Category::kKernel) || has(Category::kCopy) || has(Category::kMemset);
}

}  // namespace opscope::kineto
