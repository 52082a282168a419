#include "import/kineto/event_emitter.h"

#include <fmt/format.h>

#include <utility>

#include "import/kineto/call_details.h"
#include "import/kineto/collective_details.h"
#include "import/kineto/event_merger.h"
#include "import/kineto/inference.h"
#include "import/kineto/span_tracker.h"
#include "io/json.h"

namespace opscope::kineto {
namespace {

class EventEmitter {
 public:
  EventEmitter(EventSorter& sorter, const NameClassifier& classifier,
               std::vector<InferredStep> steps, RootCalls root_calls, BatchSink& sink)
      : sorter_(sorter),
        process_(sorter.process),
        classifier_(classifier),
        steps_(std::move(steps)),
        root_calls_(std::move(root_calls)),
        sink_(sink),
        details_(sorter),
        describes_(sorter.has_details || sorter.has(Category::kFrame)) {
    if (describes_ || sorter.has(Category::kModule)) {
      forward_threads_ = find_forward_threads(sorter, classifier);
    }
    for (const EventTrack& track : sorter.tracks) {
      threads_.push_back({track.index, FrameStack(track[Category::kFrame])});
      if (track.is_stream) continue;
      out_.add(EventKind::kThreadBegin, track.index, 0).correlation =
          static_cast<uint64_t>(track.tid);
    }
  }

  void run(io::Progress& progress) {
    enter_step();
    for (const auto& [device, baseline] : sorter_.baselines) {
      if (baseline.bytes <= 0) continue;
      out_.add(EventKind::kMemory, 0, sorter_.start_ns).memory = {
          .bytes = baseline.bytes, .device = device, .predates = true};
    }
    uint16_t ticks = 0;
    for (EventMerger merger(sorter_); !merger.is_done(); merger.advance()) {
      const int64_t now_ns = merger.front().at->start_ns;
      move_to(now_ns);
      begin(merger.front());
      if (out_.is_full()) sink_.add(out_);
      if (++ticks != 0) continue;
      progress.show("Attributing", static_cast<double>(now_ns - sorter_.start_ns) /
                                       static_cast<double>(sorter_.end_ns - sorter_.start_ns + 1));
    }
    move_to(sorter_.end_ns);
    out_.add(EventKind::kLastRecord, 0, sorter_.end_ns);
    send_step();
    Event& after = out_.add(EventKind::kStepBegin, 0, sorter_.end_ns);
    after.step = steps_.back().number;
    after.step_info = {.level = Level::kOff};
    for (auto& entry : collectives_) out_.signatures.push_back(std::move(entry.second));
    sink_.add(out_);
  }

 private:
  void add_step(EventKind kind) {
    const InferredStep& step = steps_[step_];
    Event& added = out_.add(kind, step.thread, step.start_ns);
    added.end_ns = step.end_ns;
    added.step = step.number;
    added.step_info = {.level = process_.level, .complete = step.complete};
  }

  void enter_step() {
    add_step(EventKind::kStepBegin);
    next_step_ns_ = step_ + 1 < steps_.size() ? steps_[step_].end_ns : INT64_MAX;
  }

  // The few microseconds between two of the profiler's steps are worth no event.
  void send_step() {
    const bool is_used = std::exchange(is_step_used_, !open_.are_all_scopes());
    if (steps_[step_].complete || is_used || steps_.size() == 1) add_step(EventKind::kStep);
  }

  void end_until(int64_t now_ns) {
    open_.end_until(now_ns, out_);
    const std::vector<InferredRootCall>& calls = root_calls_.calls;
    for (; root_call_ < calls.size() && calls[root_call_].end_ns <= now_ns; ++root_call_) {
      Event& call = out_.events.emplace_back(root_calls_.classes[calls[root_call_].call_class]);
      call.thread = root_calls_.thread;
      call.start_ns = calls[root_call_].start_ns;
      call.end_ns = calls[root_call_].end_ns;
    }
  }

  void move_to(int64_t now_ns) {
    while (next_step_ns_ <= now_ns) {
      end_until(next_step_ns_);
      send_step();
      ++step_;
      enter_step();
    }
    end_until(now_ns);
  }

  Event& add(EventKind kind, const ThreadStacks& thread, const CompactEvent& event, uint32_t id) {
    Event& added = out_.add(kind, thread.index, event.start_ns);
    added.id = id;
    added.begin = {};
    return added;
  }

  void describe(const ThreadStacks& thread, NameIndex source, const CallDetails& detail) {
    Event& arguments = out_.add(EventKind::kArguments, thread.index, 0);
    arguments.source = source;
    arguments.signature = detail.signature.get();
    if (detail.signature) out_.signatures.push_back(detail.signature);
  }

  uint64_t open(ThreadStacks& thread, const CompactEvent& event, bool is_scope) {
    is_step_used_ = true;
    return open_.add(thread, event.end_ns(), is_scope);
  }

  /// Of the call that has just begun. Zero where it has the source of the one around it.
  NameIndex frame_source(ThreadStacks& thread, int64_t now_ns) {
    const CompactEvent* frame = thread.frames.innermost_at(now_ns);
    if (frame == nullptr) return 0;
    const bool is_nested =
        thread.nested.size() > 1 && thread.nested.end()[-2].call_start_ns > frame->start_ns;
    return is_nested ? 0 : classifier_[*frame].alias;
  }

  // Several operators may see one sequence number. The last of them made the node.
  void note_sequence(ThreadStacks& thread, const ListCursor& cursor) {
    const uint64_t number = SequenceNumber::unpack(cursor.at->id).number;
    const auto later =
        std::find_if(std::next(cursor.at), cursor.end,
                     [this](const CompactEvent& call) { return classifier_.is_forward(call); });
    const uint64_t next =
        later == cursor.end ? number + 1 : SequenceNumber::unpack(later->id).number;
    const auto advance = [&](uint64_t to) {
      thread.next_sequence = to;
      out_.add(EventKind::kSequence, thread.index, 0).begin = {.forward_thread = thread.index,
                                                               .sequence = to};
    };
    if (!thread.next_sequence) advance(number);
    if (next > *thread.next_sequence) advance(next);
  }

  void begin_node(ThreadStacks& thread, const CompactEvent& event) {
    const ClassifiedName& classified = classifier_[event];
    if (thread.awaits(event.name)) {
      thread.nested.back().awaited_node = 0;
      describe(thread, 0, details_[event.detail]);
      return;  // Its range stands for it, as in a recording.
    }
    const SequenceNumber sequence = SequenceNumber::unpack(event.id);
    const auto forward = forward_threads_.find(sequence.forward_thread);
    add(EventKind::kNode, thread, event, classified.alias).begin = {
        .forward_thread = forward == forward_threads_.end() ? 0 : forward->second,
        .sequence = sequence.is_known ? sequence.number : Event::Begin::kNoSequence};
    open(thread, event, false);
    thread.nested.back().call_start_ns = event.start_ns;
    if (classified.role == NameClass::kNodeRange) {
      thread.nested.back().awaited_node = classified.alias;
    } else if (event.detail != 0) {
      describe(thread, 0, details_[event.detail]);
    }
  }

  void begin_operator(ThreadStacks& thread, const ListCursor& cursor) {
    const CompactEvent& event = *cursor.at;
    if (classifier_.is_node(event) || thread.awaits(event.name)) {
      begin_node(thread, event);
      return;
    }
    add(EventKind::kOperator, thread, event, event.name);
    open(thread, event, false);
    thread.nested.back().call_start_ns = event.start_ns;
    if (describes_) {
      const CallDetails& detail = details_[event.detail];
      describe(thread, detail.source != 0 ? detail.source : frame_source(thread, event.start_ns),
               detail);
    }
    if (!forward_threads_.empty() && classifier_.is_forward(event)) note_sequence(thread, cursor);
  }

  void begin_phase(ThreadStacks& thread, const CompactEvent& event, Phase phase) {
    add(EventKind::kPhase, thread, event, static_cast<uint32_t>(phase));
    open(thread, event, false);
  }

  void begin_scope(ThreadStacks& thread, const CompactEvent& event) {
    const NameClass role = classifier_[event].role;
    if (role == NameClass::kOptimizerStep) begin_phase(thread, event, Phase::kOptimizer);
    if (role == NameClass::kDataLoader) begin_phase(thread, event, Phase::kDataWait);
    if (role == NameClass::kCompile) begin_phase(thread, event, Phase::kCompile);
    add(EventKind::kScope, thread, event, event.name).correlation = open(thread, event, true);
    if (event.detail != 0) {
      const CallDetails& detail = details_[event.detail];
      describe(thread, detail.source, detail);
    }
  }

  // Files of 2021 have no addresses, so a free is paired with the latest block of its size.
  void change_memory(ThreadStacks& thread, const CompactEvent& event) {
    const auto device = static_cast<int32_t>(event.name);
    const int64_t bytes = event.duration_ns;
    uint64_t address = event.id;
    if (address == 0) {
      uint64_t& live = unaddressed_[{device, std::abs(bytes)}];
      if (bytes < 0 && live == 0) return;
      address = static_cast<uint64_t>(std::abs(bytes)) << 24U ^ (bytes < 0 ? live-- : ++live);
    }
    if (bytes == 0) return;
    Event& change =
        out_.add(bytes > 0 ? EventKind::kMemory : EventKind::kFree, thread.index, event.start_ns);
    change.correlation = address;
    change.memory = {.bytes = std::abs(bytes), .device = device};
  }

  const Signature* collective_signature(StringId detail) {
    std::shared_ptr<Signature>& signature = collectives_[detail];
    if (!signature) {
      signature = std::make_shared<Signature>();
      signature->serial = detail;
      signature->collective = parse_collective_details(sorter_.text(detail));
    }
    return signature.get();
  }

  void start_work(const ListCursor& cursor) {
    const auto& [start_ns, duration_ns, correlation, name, detail] = *cursor.at;
    const bool is_kernel = cursor.category == Category::kKernel;
    const bool is_collective =
        is_kernel && detail != 0 && sorter_.text(detail).starts_with(kCollectiveMark);
    const bool is_marked = is_kernel && detail != 0 && !is_collective;
    const int64_t bytes =
        detail == 0 || is_kernel ? 0 : json::to_integer(sorter_.text(detail)).value_or(0);
    const EventTrack& stream = *cursor.track;
    const auto kind = static_cast<int>(cursor.category) - static_cast<int>(Category::kKernel);
    out_.events.push_back(
        {.kind = static_cast<EventKind>(static_cast<int>(EventKind::kKernel) + kind),
         .id = name,
         .start_ns = start_ns,
         .end_ns = start_ns + duration_ns,
         .signature = is_collective ? collective_signature(detail) : nullptr,
         .correlation = correlation,
         .work = {.stream = is_named(stream.tid) ? stream.index : static_cast<uint64_t>(stream.tid),
                  .bytes = std::clamp<int64_t>(bytes, 0, kLongestSpanNs),
                  .innermost = is_marked ? sorter_.name(sorter_.text(detail)) : 0,
                  .device = is_named(stream.pid) ? 0 : static_cast<uint32_t>(stream.pid)}});
  }

  void begin(const ListCursor& cursor) {
    ThreadStacks& thread = threads_[cursor.track->index - 1];
    const CompactEvent& event = *cursor.at;
    if (cursor.category < Category::kRuntime && open_.size() >= kMaxOpenSpans) [[unlikely]] {
      ++process_.lost[Loss::kTooDeepSpans];
      return;
    }
    switch (cursor.category) {
      case Category::kOperator:
        return begin_operator(thread, cursor);
      case Category::kScope:
        return begin_scope(thread, event);
      case Category::kRuntime:
        return out_.events.push_back({.kind = EventKind::kRuntime,
                                      .id = event.name,
                                      .thread = thread.index,
                                      .start_ns = event.start_ns,
                                      .end_ns = event.end_ns(),
                                      .correlation = event.id});
      case Category::kMemory:
        return change_memory(thread, event);
      case Category::kBackward:
        return begin_phase(thread, event, Phase::kBackward);
      case Category::kForward:
        add(EventKind::kActivity, thread, event, 0).activity = Activity::kForward;
        open(thread, event, false);
        return;
      case Category::kModule:
        add(EventKind::kModule, thread, event, classifier_[event].module);
        open(thread, event, false);
        return;
      default:
        return start_work(cursor);
    }
  }

  EventSorter& sorter_;
  Process& process_;
  const NameClassifier& classifier_;
  std::vector<InferredStep> steps_;
  RootCalls root_calls_;
  BatchSink& sink_;
  Batch out_;
  CallDetailsCache details_;
  std::vector<ThreadStacks> threads_;  // As EventSorter::tracks.
  bool describes_;
  std::map<uint16_t, uint32_t> forward_threads_;
  std::map<StringId, std::shared_ptr<Signature>> collectives_;
  SpanTracker open_;
  std::map<std::pair<int32_t, int64_t>, uint64_t> unaddressed_;
  size_t step_ = 0;
  size_t root_call_ = 0;  // The next to end.
  int64_t next_step_ns_ = INT64_MAX;
  bool is_step_used_ = false;
};

}  // namespace

void emit_events(EventSorter& sorter, BatchSink& sink, io::Progress& progress) {
  Process& process = sorter.process;
  const NameClassifier classifier(sorter);
  RootCalls root_calls = find_root_calls(sorter, classifier);
  std::vector<InferredStep> steps = find_steps(sorter, classifier, root_calls);
  infer_passes(sorter, classifier, steps);
  sink.begin_process(process);
  EventEmitter(sorter, classifier, std::move(steps), std::move(root_calls), sink).run(progress);
  if (process.lost[Loss::kTooDeepSpans] != 0) {
    process.notices.push_back(
        fmt::format("{} has more than the limit of {} spans open at once. The rest are skipped.",
                    process.file, kMaxOpenSpans));
  }
  sink.end_process(sorter.end_ns);
}

}  // namespace opscope::kineto
