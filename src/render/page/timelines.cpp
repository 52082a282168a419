#include "render/page/timelines.h"

#include <map>
#include <string>
#include <utility>

#include "model/string_pool.h"
#include "render/page/tables.h"

namespace opscope::render {
namespace {

constexpr size_t kTimelineTextBytes = 700'000;
constexpr size_t kLongestTimelineText = 300;

/// Numbers texts while there is room for them. Later ones get zero, whose text says so.
class TimelineTexts {
 public:
  TimelineTexts() {
    pool_.intern("(text left out to keep the file small)");
    id("");
  }

  uint64_t id(const std::string& text) {
    if (!pool_.contains(text)) {
      if (bytes_ <= kTimelineTextBytes) bytes_ += page_json(text).size();
      if (bytes_ > kTimelineTextBytes) return 0;
    }
    return pool_.intern(text);
  }

  [[nodiscard]] views::List all() const { return {pool_.strings().begin(), pool_.strings().end()}; }

 private:
  StringPool pool_;
  size_t bytes_ = 0;
};

/// A row has five numbers for each bar: the gap since the last one's end, its duration, its name,
/// its kind and activity in one, and its details.
views::List track_rows(const analysis::TimelineTrack& track, const StringPool& strings,
                       TimelineTexts& texts) {
  const auto text_id = [&](StringId id) {
    return texts.id(clipped(strings.strings()[id], kLongestTimelineText));
  };
  std::map<LanePosition, std::pair<int64_t, views::List>> by_position;
  for (const analysis::TimelineBar& bar : track.bars) {
    auto& [end_ns, numbers] = by_position[bar.position];
    const uint64_t style =
        static_cast<uint64_t>(bar.kind) * kActivities + static_cast<uint64_t>(bar.activity);
    numbers.insert(numbers.end(), {bar.start_ns - end_ns, bar.duration_ns, text_id(bar.name), style,
                                   text_id(bar.details)});
    end_ns = bar.start_ns + bar.duration_ns;
  }
  views::List rows;
  for (auto& entry : by_position) rows.emplace_back(std::move(entry.second.second));
  return rows;
}

}  // namespace

views::Fields page_timelines(const analysis::StepTimelines& timelines) {
  const std::vector<std::string>& titles = timelines.process_titles;
  TimelineTexts texts;
  views::Fields by_step;
  for (const analysis::StepTimeline& step : timelines.steps) {
    views::List tracks;
    for (const analysis::TimelineTrack& track : step.tracks) {
      views::List rows = track_rows(track, timelines.strings, texts);
      const std::string name = clipped(track.name, kLongestTimelineText) +
                               (titles.size() > 1 ? " of " + titles[track.process] : "");
      tracks.emplace_back(views::Fields{{"name", texts.id(name)},
                                        {"process", uint64_t{track.process}},
                                        {"is_stream", track.is_stream},
                                        {"rows", std::move(rows)}});
    }
    by_step.emplace_back(std::to_string(step.step), views::Fields{{"ns", step.duration_ns},
                                                                  {"tracks", std::move(tracks)},
                                                                  {"left_out", step.left_out}});
  }
  views::List kinds;
  for (const std::string_view kind : kEventKindNames) kinds.emplace_back(std::string(kind));
  return {{"steps", std::move(by_step)}, {"texts", texts.all()}, {"kinds", std::move(kinds)}};
}

}  // namespace opscope::render
