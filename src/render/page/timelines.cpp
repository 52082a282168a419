#include "render/page/timelines.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "export/lanes.h"
#include "export/text_ids.h"
#include "export/track.h"
#include "render/page/tables.h"

namespace opscope::render {
namespace {

using Window = StepIndex::Window;

// An event takes some 20 bytes of the file, and never over 40.
constexpr uint64_t kTimelineEvents = 80'000;
constexpr size_t kMostTimelines = 200;
constexpr size_t kTimelineTextBytes = 700'000;
constexpr size_t kLongestTimelineText = 300;

/// A step's events, or the longest of them. A parent is never shorter than its child, so what is
/// kept is the top of the tree.
class StepTimeline {
 public:
  struct Bar {
    std::pair<size_t, exporter::Track> track;  // Behind the process's number.
    exporter::Event event;  // Its time counts from the step's start in its process.
    std::string name;
    uint64_t serial;
  };

  explicit StepTimeline(size_t most_events) : most_events_(most_events) {}

  /// Counts the event, and says whether it is long enough to be kept for now.
  bool takes(const exporter::Event& event) {
    ++events_;
    return event.duration_ns > dropped_ns_;
  }

  void add(Bar bar) {
    bars_.push_back(std::move(bar));
    if (bars_.size() > 2 * most_events_) keep_longest();
  }

  void cover(int64_t ns) { ns_ = std::max(ns_, ns); }

  /// A row has five numbers for each event: the gap since the last one's end, its duration, its
  /// name, its kind and activity in one, and the rest of what is known of it.
  views::Fields finish(const auto& text_id, const auto& track_name) {
    keep_longest();
    std::ranges::sort(bars_, std::less(), [](const Bar& bar) {
      return std::tie(bar.track, bar.event.start_ns, bar.serial);
    });
    views::List tracks;
    for (auto bar = bars_.begin(); bar != bars_.end();) {
      const auto track = bar->track;
      exporter::Lanes lanes;
      std::map<std::pair<size_t, size_t>, std::pair<int64_t, views::List>> rows;
      for (; bar != bars_.end() && bar->track == track; ++bar) {
        const exporter::Event& event = bar->event;
        const exporter::Lanes::Place place = lanes.place(event, [](size_t, int64_t) {});
        auto& [end_ns, numbers] = rows[{place.lane, place.depth}];
        const uint64_t look =
            static_cast<uint64_t>(event.kind) * kActivities + static_cast<uint64_t>(event.activity);
        numbers.insert(numbers.end(), {event.start_ns - end_ns, event.duration_ns,
                                       text_id(bar->name), look, text_id(event.details)});
        end_ns = event.end_ns();
      }
      views::List all_rows;
      for (auto& row : rows) all_rows.emplace_back(std::move(row.second.second));
      tracks.emplace_back(
          views::Fields{{"name", track_name(track)},
                        {"process", uint64_t{track.first}},
                        {"is_stream", track.second.kind == exporter::Track::Kind::kStream},
                        {"rows", std::move(all_rows)}});
    }
    return {{"ns", ns_}, {"tracks", std::move(tracks)}, {"left_out", events_ - bars_.size()}};
  }

 private:
  void keep_longest() {
    if (bars_.size() <= most_events_) return;
    const auto cut = bars_.begin() + static_cast<ptrdiff_t>(most_events_);
    std::ranges::nth_element(bars_, cut, std::less(), [](const Bar& bar) {
      return std::pair(-bar.event.duration_ns, bar.serial);
    });
    dropped_ns_ = cut->event.duration_ns;
    bars_.erase(cut, bars_.end());
  }

  size_t most_events_;
  std::vector<Bar> bars_;
  uint64_t events_ = 0;
  int64_t dropped_ns_ = -1;
  int64_t ns_ = 0;
};

class TimelineGatherer : public exporter::TimelineSink {
 public:
  std::map<uint64_t, StepTimeline> steps;
  std::map<std::pair<std::string, uint32_t>, std::vector<Window>> windows;  // Of those steps.

  /// Device work belongs to the step that launched it, and all else to the one it starts in.
  const Window* window_of(const Process& process, const exporter::Event& event) {
    if (event.kind == exporter::EventKind::kMemory || event.kind == exporter::EventKind::kStep)
      return nullptr;
    if (process.pid != key_.second || process.file != key_.first) {
      key_ = {process.file, process.pid};
      current_ = &windows[key_];
    }
    const int64_t ns = event.has_launch ? event.launch_ns : event.start_ns;
    const auto found = std::ranges::upper_bound(*current_, ns, std::less(), &Window::end_ns);
    return found != current_->end() && found->start_ns <= ns ? &*found : nullptr;
  }

  void begin(const exporter::Timeline& timeline) override {
    timeline_ = &timeline;
    titles_.push_back(timeline.title());
  }

  void add(const exporter::Event& event, std::string_view name) override {
    const Window* window = window_of(timeline_->process(), event);
    if (window == nullptr) return;
    StepTimeline& step = steps.at(window->step);
    if (!step.takes(event)) return;
    step.cover(window->end_ns - window->start_ns);
    StepTimeline::Bar bar{{titles_.size() - 1, exporter::Track::of(event)},
                          event,
                          clipped(name, kLongestTimelineText),
                          ++serial_};
    bar.event.start_ns -= window->start_ns;
    bar.event.details = clipped(about(event), kLongestTimelineText);
    if (!track_names_.contains(bar.track)) {
      track_names_[bar.track] = clipped(bar.track.second.name(*timeline_), kLongestTimelineText);
    }
    step.add(std::move(bar));
  }

  views::Fields finish(const std::vector<uint64_t>& order) {
    exporter::TextIds texts;
    size_t text_bytes = 0;
    const uint64_t no_room = texts.id("(text left out to keep the file small)");
    const auto text_id = [&](const std::string& text) -> uint64_t {
      const size_t known = texts.texts().size();
      const uint64_t id = texts.id(text);
      if (id == known) text_bytes += page_json(text).size();
      if (id == known && text_bytes <= kTimelineTextBytes) kept_texts_ = known + 1;
      return id < kept_texts_ ? id : no_room;
    };
    const auto track_name = [&](const std::pair<size_t, exporter::Track>& track) {
      return text_id(track_names_[track] +
                     (titles_.size() > 1 ? " of " + titles_[track.first] : ""));
    };
    text_id("");
    views::Fields by_step;
    for (const uint64_t step : order) {
      by_step.emplace_back(std::to_string(step), steps.at(step).finish(text_id, track_name));
    }
    views::List kinds;
    for (const std::string_view kind : exporter::kEventKindNames)
      kinds.emplace_back(std::string(kind));
    const auto first_text = texts.texts().begin();
    return {{"steps", std::move(by_step)},
            {"texts", views::List(first_text, first_text + static_cast<ptrdiff_t>(kept_texts_))},
            {"kinds", std::move(kinds)}};
  }

 private:
  [[nodiscard]] std::string about(const exporter::Event& event) const {
    const auto* module = timeline_->module(event.context);
    if (event.kind == exporter::EventKind::kModule && module != nullptr) return module->type;
    std::vector<std::string_view> parts = {timeline_->module_label(event.context),
                                           event.is_work() ? timeline_->text(event.outermost) : "",
                                           timeline_->text(event.source), event.details};
    std::erase(parts, "");
    return fmt::format("{}", fmt::join(parts, " · "));
  }

  std::pair<std::string, uint32_t> key_;
  const std::vector<Window>* current_ = nullptr;  // The windows of key_.
  const exporter::Timeline* timeline_ = nullptr;
  std::vector<std::string> titles_;  // By the process's number.
  std::map<std::pair<size_t, exporter::Track>, std::string> track_names_;
  uint64_t serial_ = 0;
  size_t kept_texts_ = 1;
};

}  // namespace

void StepIndex::begin_process(const Process& process) {
  current_ = &windows_[{process.file, process.pid}];
  events_ = 0;
}

void StepIndex::on_step(const Event& step) {
  current_->push_back({step.step, step.start_ns, step.end_ns});
  events_by_step_[step.step] += std::exchange(events_, 0);
}

std::vector<uint64_t> StepIndex::busiest() const {
  const auto most = std::ranges::max_element(events_by_step_, std::less(),
                                             [](const auto& entry) { return entry.second; });
  if (most == events_by_step_.end()) return {};
  return {most->first};
}

views::Fields StepIndex::timelines(exporter::TimelineSource source, std::vector<uint64_t> wanted,
                                   const std::vector<uint64_t>& others) const {
  const auto events_in = [&](uint64_t step) {
    const auto found = events_by_step_.find(step);
    return found != events_by_step_.end() ? found->second : 0;
  };
  TimelineGatherer gatherer;
  uint64_t room = kTimelineEvents;
  // The counts miss compilations, and spans that outlast their step, so each gets some slack.
  const auto admit = [&](uint64_t step, uint64_t most) {
    const uint64_t events = std::min(most, events_in(step) + events_in(step) / 8 + 200);
    gatherer.steps.emplace(step, events);
    room -= events;
  };
  std::vector<uint64_t> by_size = wanted;
  std::ranges::sort(by_size, std::less(), events_in);
  for (size_t i = 0; i < by_size.size(); ++i) admit(by_size[i], room / (by_size.size() - i));
  for (const uint64_t step : others) {
    if (gatherer.steps.contains(step)) continue;
    if (events_in(step) >= room || wanted.size() == kMostTimelines) break;
    admit(step, room);
    wanted.push_back(step);
  }
  for (const auto& [process, windows] : windows_) {
    std::ranges::copy_if(windows, std::back_inserter(gatherer.windows[process]),
                         [&](const Window& it) { return gatherer.steps.contains(it.step); });
  }
  if (!wanted.empty()) {
    source.admits = [&](const Process& process, const exporter::Event& event) {
      return gatherer.window_of(process, event) != nullptr;
    };
    exporter::stream_timeline(source, gatherer);
  }
  return gatherer.finish(wanted);
}

}  // namespace opscope::render
