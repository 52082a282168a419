#include "export/timeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "analysis/statistics.h"
#include "export/arguments.h"
#include "export/handlers.h"
#include "export/spool.h"
#include "io/progress.h"
#include "query/report.h"

namespace opscope::exporter {
namespace {

std::string_view event_name(const Timeline& timeline, const Event& event) {
  switch (event.kind) {
    case EventKind::kModule:
      return timeline.module_label(event.context);
    case EventKind::kPhase:
      return phase_name(event.id);
    case EventKind::kMemory:
      return event.bytes < 0 ? "free" : "allocate";
    default:
      return timeline.process().names[event.id];
  }
}

class TimelineReader : public Handlers {
 public:
  TimelineReader(const TimelineSource& source, TimelineSink& sink) : source_(source), sink_(sink) {}

  void begin_process(const Process& process) override {
    process_ = &process;
    names = &process.names;
    spool_.emplace(source_.scratch);
    steps_.clear();
    compilations_.clear();
    arguments_.assign(kRememberedSignatures, {});
    first_ns_ = INT64_MAX;
    kept_ = 0;
  }

  void on_span(const opscope::Event& span) override {
    Event event{.kind = static_cast<EventKind>(span.kind),
                .direction = span.direction,
                .activity = span.activity,
                .id = span.id,
                .thread = span.thread,
                .context = span.context,
                .outermost = span.outermost,
                .source = span.source,
                .start_ns = span.start_ns,
                .duration_ns = span.duration_ns(),
                .self_ns = span.self_ns,
                .correlation = span.correlation,
                .flops = span.flops};
    keep(event, span.signature);
  }

  void on_work(const opscope::Event& work) override {
    Event event{.kind = static_cast<EventKind>(work.kind),
                .id = work.id,
                .device = static_cast<int32_t>(work.work.device),
                .start_ns = work.start_ns,
                .duration_ns = work.duration_ns(),
                .stream = work.work.stream,
                .correlation = work.correlation,
                .bytes = static_cast<int64_t>(work.work.bytes)};
    if (work.has_launch) {
      const opscope::Event& from = work;
      event.has_launch = event.has_step = true;
      event.step = work.step;
      event.launch_ns = work.work.launch_start_ns;
      event.direction = from.direction;
      event.activity = from.activity;
      event.thread = from.thread;
      event.context = from.context;
      event.outermost = from.outermost;
      event.source = from.source;
      first_ns_ = std::min(first_ns_, event.launch_ns);
    }
    keep(event);
  }

  void on_memory(const opscope::Event& change) override {
    Event event{.kind = EventKind::kMemory,
                .activity = change.activity,
                .context = change.context,
                .device = change.memory.device,
                .start_ns = change.start_ns,
                .bytes = change.memory.bytes,
                .live_bytes = change.memory.live_bytes};
    if (change.memory.reported) keep(event);
  }

  void on_step(const opscope::Event& step) override {
    steps_.push_back(step);
    first_ns_ = std::min(first_ns_, step.start_ns);
  }

  void on_compilation(const kineto::Compilation& compilation) override {
    if (compilation.phases.empty()) return;
    compilations_.push_back(compilation);
    first_ns_ = std::min(first_ns_, compilation.phases.front().start_ns);
  }

  void end_process(const Process& process) override {
    if (first_ns_ == INT64_MAX) return;
    const Timeline timeline(process, first_ns_);
    sink_.begin(timeline);
    for (const opscope::Event& step : steps_) send(step);
    for (const kineto::Compilation& compilation : compilations_) send(compilation);
    io::Progress progress(std::filesystem::path(process.file).filename());
    uint64_t sent = 0;
    spool_->replay([&](Event& event) {
      if (++sent % Spool::kBatchEvents == 0)
        progress.show("Exporting", analysis::ratio(sent, kept_));
      if (!event.has_step) find_step(event);
      sink_.add(event, event_name(timeline, event));
    });
    sink_.end();
  }

 private:
  static constexpr size_t kRememberedSignatures = 4096;

  void keep(Event& event, const Signature* signature = nullptr) {
    if (source_.admits && !source_.admits(*process_, event)) return;
    if (signature != nullptr) {
      auto& [serial, text] = arguments_[signature->serial % kRememberedSignatures];
      if (serial != signature->serial) text = describe_arguments(*signature);
      serial = signature->serial;
      event.details = text;
    }
    first_ns_ = std::min(first_ns_, event.start_ns);
    spool_->add(std::move(event));
    ++kept_;
  }

  void find_step(Event& event) const {
    const auto after =
        std::ranges::upper_bound(steps_, event.start_ns, std::less(), &opscope::Event::start_ns);
    event.has_step = after != steps_.begin() && event.start_ns <= std::prev(after)->end_ns;
    if (event.has_step) event.step = std::prev(after)->step;
  }

  void send(const opscope::Event& step) {
    if (!step.step_info.complete) return;
    sink_.add({.kind = EventKind::kStep,
               .has_step = true,
               .thread = step.thread,
               .step = step.step,
               .start_ns = step.start_ns,
               .duration_ns = step.end_ns - step.start_ns},
              fmt::format("step {}", step.step));
  }

  void send(const kineto::Compilation& compilation) {
    for (const kineto::CompilePhase& phase : compilation.phases) {
      Event event{.kind = EventKind::kCompile,
                  .activity = Activity::kCompile,
                  .has_step = true,
                  .id = phase.depth,
                  .thread = compilation.thread,
                  .step = compilation.step,
                  .start_ns = phase.start_ns,
                  .duration_ns = phase.end_ns - phase.start_ns};
      const bool is_whole = &phase == compilation.phases.data();
      if (is_whole) {
        const bool has_both = !compilation.reason.empty() && !compilation.error.empty();
        event.details = compilation.reason + (has_both ? "\n" : "") + compilation.error;
      }
      sink_.add(event, is_whole ? compilation.function : phase.name);
    }
  }

  const TimelineSource& source_;
  TimelineSink& sink_;
  // Of the current process.
  const Process* process_ = nullptr;
  std::optional<Spool> spool_;
  std::vector<opscope::Event> steps_;
  std::vector<kineto::Compilation> compilations_;
  std::vector<std::pair<uint64_t, std::string>> arguments_;  // With the signature's serial.
  int64_t first_ns_ = INT64_MAX;
  uint64_t kept_ = 0;
};

}  // namespace

Timeline::Timeline(const Process& process, int64_t first_ns)
    : process_(process), first_ns_(first_ns), tree_(process), labels_(process.contexts.size()) {
  for (ContextIndex context = 1; context < labels_.size(); ++context) {
    labels_[context] = tree_.label(tree_.node_of(context));
    paths_.push_back(tree_.path(tree_.node_of(context)));
  }
}

std::string Timeline::title() const { return process_.title(); }

const ModuleNode* Timeline::module(ContextIndex context) const {
  return context == kOutside ? nullptr : &tree_.nodes()[tree_.node_of(context)];
}

std::string Timeline::thread_name(uint32_t thread) const {
  const auto found = process_.thread_names.find(thread);
  return found != process_.thread_names.end() ? found->second : fmt::format("thread {}", thread);
}

views::Report stream_timeline(const TimelineSource& source, TimelineSink& sink) {
  TimelineReader reader(source, sink);
  return query::run_observer(source.traces, source.steps, reader);
}

std::string device_name(int32_t device) {
  return device == kCpu ? "cpu" : fmt::format("device {}", device);
}

}  // namespace opscope::exporter
