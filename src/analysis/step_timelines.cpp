#include "analysis/step_timelines.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "model/name_resolver.h"

namespace opscope::analysis {
namespace {

// An event takes some 20 bytes of the page, and never over 40.
constexpr uint64_t kTimelineEvents = 80'000;
constexpr size_t kMostTimelines = 200;

std::string bar_details(const NameResolver& names, const Event& event, const Signature* signature) {
  const ModuleNode* module = names.module(event.context);
  if (event.kind == EventKind::kModule && module != nullptr) return module->type;
  const Process& process = names.process();
  const std::string own =
      signature != nullptr ? describe_arguments(*signature) : describe_compilation(process, event);
  std::vector<std::string_view> parts = {
      names.module_label(event.context),
      name_or_empty(process, event.is_work() ? event.outermost : 0),
      name_or_empty(process, event.source), own};
  std::erase(parts, "");
  return fmt::format("{}", fmt::join(parts, " · "));
}

}  // namespace

void StepSizes::add(uint64_t step, uint64_t events) {
  auto found = std::ranges::lower_bound(sizes_, step, {}, &StepSize::step);
  if (found == sizes_.end() || found->step != step) found = sizes_.insert(found, {step, 0});
  found->events += events;
}

uint64_t StepSizes::events_in(uint64_t step) const {
  const auto found = std::ranges::lower_bound(sizes_, step, {}, &StepSize::step);
  return found != sizes_.end() && found->step == step ? found->events : 0;
}

std::vector<uint64_t> StepSizes::busiest() const {
  if (sizes_.empty()) return {};
  return {std::ranges::max_element(sizes_, {}, &StepSize::events)->step};
}

StepTimelineCollector::StepTimelineCollector(const StepSizes& sizes,
                                             const std::vector<uint64_t>& wanted,
                                             const std::vector<uint64_t>& others)
    : order_(wanted) {
  const auto events_in = [&sizes](uint64_t step) { return sizes.events_in(step); };
  uint64_t room = kTimelineEvents;
  // The counts miss some events, so each step gets some slack.
  const auto admit = [&](uint64_t step, uint64_t most) {
    const uint64_t events = std::min(most, events_in(step) + events_in(step) / 8 + 200);
    steps_.try_emplace(step, KeptStep{events});
    room -= events;
  };
  std::vector<uint64_t> by_size = wanted;
  std::ranges::sort(by_size, {}, events_in);
  for (size_t i = 0; i < by_size.size(); ++i) admit(by_size[i], room / (by_size.size() - i));
  for (const uint64_t step : others) {
    if (steps_.contains(step)) continue;
    if (events_in(step) >= room || order_.size() == kMostTimelines) break;
    admit(step, room);
    order_.push_back(step);
  }
}

void StepTimelineCollector::KeptStep::keep_longest() {
  if (kept.size() <= most_events) return;
  const auto cut = kept.begin() + static_cast<ptrdiff_t>(most_events);
  std::ranges::nth_element(kept, cut, {}, [](const KeptEvent& it) {
    return std::tuple(-it.event.duration_ns(), it.process, it.event.is_work(), it.event.start_ns,
                      it.tie_breaker);
  });
  shortest_ns = cut->event.duration_ns();
  kept.erase(cut, kept.end());
}

void StepTimelineCollector::add(KeptStep& step, const Event& event) {
  process_has_events_ = true;
  ++step.events;
  if (event.duration_ns() < step.shortest_ns) return;
  ++serial_;  // Spans come when they end, and so children first.
  step.kept.push_back({event, result_.process_titles.size(), event.is_span() ? -serial_ : serial_,
                       event.signature != nullptr ? event.signature->shared_from_this() : nullptr});
  if (step.kept.size() > step.most_events + step.most_events / 4) step.keep_longest();
}

void StepTimelineCollector::on_events(std::span<const Event> events) {
  auto step = steps_.end();
  for (const Event& event : events) {
    if (&event == events.data() || event.step != (&event - 1)->step) step = steps_.find(event.step);
    process_has_events_ |= event.kind == EventKind::kStep;
    if (step == steps_.end()) continue;
    if (event.kind == EventKind::kStep) {
      step->second.intervals.emplace_back(event.start_ns, event.end_ns);
    } else if (event.is_span() || event.is_work() || event.kind == EventKind::kCompile) {
      if (event.is_span()) backward_modules_.add(*process_, event, module_adder());
      add(step->second, event);
    }
  }
}

void StepTimelineCollector::end_process(const Process& process) {
  backward_modules_.end_all(module_adder());
  if (!std::exchange(process_has_events_, false)) return;
  const size_t index = result_.process_titles.size();
  result_.process_titles.push_back(process.title());
  NameResolver names(process);
  for (auto& entry : steps_) {
    KeptStep& step = entry.second;
    // Device work belongs where it was launched, and all else where it starts.
    const auto interval_of = [&step](const Event& event) {
      const int64_t ns = event.has_launch ? event.work.launch_start_ns : event.start_ns;
      return std::ranges::find_if(step.intervals,
                                  [ns](auto& it) { return it.first <= ns && ns < it.second; });
    };
    step.events -= std::erase_if(step.kept, [&](const KeptEvent& it) {
      return it.process == index && interval_of(it.event) == step.intervals.end();
    });
    step.keep_longest();
    for (KeptEvent& it : step.kept) {
      if (it.process != index) continue;
      const auto [start_ns, end_ns] = *interval_of(it.event);
      step.duration_ns = std::max(step.duration_ns, end_ns - start_ns);
      it.origin_ns = start_ns;
      it.name = result_.strings.intern(names.name(it.event));
      it.details = result_.strings.intern(bar_details(names, it.event, it.signature.get()));
      const Track track = Track::of(it.event);
      const auto [named, is_new] = track_names_.try_emplace({index, track});
      if (is_new) named->second = track.name(process);
    }
    step.intervals.clear();
  }
}

StepTimelines StepTimelineCollector::finish() {
  const auto track_of = [](const KeptEvent& it) {
    return std::pair(it.process, Track::of(it.event));
  };
  for (const uint64_t number : order_) {
    KeptStep& step = steps_.at(number);
    for (KeptEvent& it : step.kept) {
      it.event.start_ns -= it.origin_ns;
      it.event.end_ns -= std::exchange(it.origin_ns, 0);
    }
    std::ranges::sort(step.kept, {}, [&](const KeptEvent& it) {
      return std::tuple(track_of(it), it.event.start_ns, it.event.is_span() ? -it.event.end_ns : 0,
                        it.tie_breaker);
    });
    StepTimeline& timeline = result_.steps.emplace_back(
        StepTimeline{number, step.duration_ns, step.events - step.kept.size()});
    for (auto it = step.kept.begin(); it != step.kept.end();) {
      const auto key = track_of(*it);
      TimelineTrack& track = timeline.tracks.emplace_back(
          TimelineTrack{track_names_[key], key.first, key.second.type == TrackType::kStream});
      for (Lanes lanes; it != step.kept.end() && track_of(*it) == key; ++it) {
        const Event& event = it->event;
        track.bars.push_back({lanes.place(event, [](size_t, int64_t) {}), event.start_ns,
                              event.duration_ns(), it->name, it->details, event.kind,
                              event.activity});
      }
    }
  }
  steps_.clear();
  return std::move(result_);
}

}  // namespace opscope::analysis
