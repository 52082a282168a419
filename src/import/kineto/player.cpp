#include "import/kineto/player.h"

#include <fmt/format.h>

#include <utility>

#include "attribution/heap.h"
#include "attribution/launches.h"
#include "import/kineto/details.h"
#include "import/kineto/inference.h"
#include "import/kineto/lane_merger.h"
#include "import/kineto/played_thread.h"
#include "io/json.h"

namespace opscope::kineto {
namespace {

using Cursor = LaneMerger::Cursor;

class Player {
 public:
  Player(Timeline& timeline, const Meanings& meanings, std::vector<Step> steps, StepFilter filter,
         Observer& observer)
      : timeline_(timeline),
        process_(timeline.process),
        meanings_(meanings),
        steps_(std::move(steps)),
        filter_(filter),
        observer_(observer),
        attributor_(process_, observer),
        heap_(process_, attributor_, observer),
        launches_(process_, attributor_, observer),
        details_(timeline),
        describes_(timeline.has_details || timeline.has(Kind::kFrame)) {
    if (describes_ || timeline.has(Kind::kModule)) {
      forward_threads_ = find_forward_threads(timeline, meanings);
    }
    for (const Track& track : timeline.tracks) {
      const auto os_thread = static_cast<uint64_t>(track.tid);
      threads_.push_back(
          {track.is_stream ? nullptr : &attributor_.add_thread(track.index, os_thread),
           FrameStack(track[Kind::kFrame])});
    }
  }

  void run(io::Progress& progress) {
    enter_step();
    for (const auto& [device, baseline] : timeline_.baselines) {
      if (baseline.bytes > 0) heap_.adopt(timeline_.start_ns, device, 0, baseline.bytes);
    }
    uint16_t ticks = 0;
    for (LaneMerger merger(timeline_); !merger.is_done(); merger.advance()) {
      const int64_t now_ns = merger.front().at->start_ns;
      move_to(now_ns);
      begin(merger.front());
      if (++ticks != 0) continue;
      progress.show("Attributing",
                    static_cast<double>(now_ns - timeline_.start_ns) /
                        static_cast<double>(timeline_.end_ns - timeline_.start_ns + 1));
    }
    move_to(timeline_.end_ns);
    launches_.finish();
    attributor_.cut(timeline_.end_ns, steps_.back().number, false);
    send_step();
    attributor_.finish(timeline_.end_ns);
    process_.last_step = steps_.back().number;
  }

 private:
  void enter_step() {
    const Step& step = steps_[step_];
    attributor_.cut(step.start_ns, step.number, filter_.admits(step.number));
    next_step_ns_ = step_ + 1 < steps_.size() ? step.end_ns : INT64_MAX;
  }

  // The few microseconds between two of the profiler's steps are worth no event.
  void send_step() {
    const Step& step = steps_[step_];
    const bool is_used = std::exchange(is_step_used_, !open_.are_all_scopes());
    if (!filter_.admits(step.number) || !(step.complete || is_used || steps_.size() == 1)) return;
    process_.wall_ns += step.end_ns - step.start_ns;
    observer_.on_step(step);
  }

  void move_to(int64_t now_ns) {
    while (next_step_ns_ <= now_ns) {
      open_.end_until(next_step_ns_, attributor_);
      attributor_.cut(next_step_ns_, attributor_.step(), attributor_.is_reporting());
      send_step();
      ++step_;
      enter_step();
    }
    open_.end_until(now_ns, attributor_);
  }

  uint64_t open(PlayedThread& thread, const Event& event, bool is_scope) {
    is_step_used_ = true;
    return open_.add(thread, event.end_ns(), is_scope);
  }

  /// Of the call that has just begun. Zero where it has the source of the one around it.
  NameIndex frame_source(PlayedThread& thread, int64_t now_ns) {
    const Event* frame = thread.frames.innermost_at(now_ns);
    if (frame == nullptr) return 0;
    const bool is_nested =
        thread.nested.size() > 1 && thread.nested.end()[-2].call_start_ns > frame->start_ns;
    return is_nested ? 0 : meanings_[*frame].alias;
  }

  // Several operators may see one sequence number. The last of them made the node.
  void note_sequence(PlayedThread& thread, const Cursor& cursor) {
    const uint64_t number = Sequence::unpack(cursor.at->id).number;
    const auto later = std::find_if(std::next(cursor.at), cursor.end, [this](const Event& call) {
      return meanings_.is_forward(call);
    });
    const uint64_t next = later == cursor.end ? number + 1 : Sequence::unpack(later->id).number;
    const auto advance = [&](uint64_t to) {
      thread.next_sequence = to;
      attributor_.note_sequence(*thread.attributed, cursor.track->index, to);
    };
    if (!thread.next_sequence) advance(number);
    if (next > *thread.next_sequence) advance(next);
  }

  void begin_node(PlayedThread& thread, const Event& event) {
    const Meaning& meaning = meanings_[event];
    if (thread.awaits(event.name)) {
      thread.nested.back().awaited_node = 0;
      attributor_.describe(*thread.attributed, 0, details_[event.detail].signature);
      return;  // Its range stands for it, as in a recording.
    }
    const Sequence sequence = Sequence::unpack(event.id);
    const auto forward = forward_threads_.find(sequence.forward_thread);
    attribution::NodeOrigin origin;
    origin.forward_thread = forward == forward_threads_.end() ? 0 : forward->second;
    if (sequence.is_known) origin.sequence = sequence.number;
    attributor_.begin_node(*thread.attributed, event.start_ns, meaning.alias, origin);
    open(thread, event, false);
    thread.nested.back().call_start_ns = event.start_ns;
    if (meaning.role == Role::kNodeRange) {
      thread.nested.back().awaited_node = meaning.alias;
    } else if (event.detail != 0) {
      attributor_.describe(*thread.attributed, 0, details_[event.detail].signature);
    }
  }

  void begin_operator(PlayedThread& thread, const Cursor& cursor) {
    const Event& event = *cursor.at;
    if (meanings_.is_node(event) || thread.awaits(event.name)) {
      begin_node(thread, event);
      return;
    }
    attributor_.begin_operator(*thread.attributed, event.start_ns, event.name);
    open(thread, event, false);
    thread.nested.back().call_start_ns = event.start_ns;
    if (describes_) {
      const Detail& detail = details_[event.detail];
      attributor_.describe(
          *thread.attributed,
          detail.source != 0 ? detail.source : frame_source(thread, event.start_ns),
          detail.signature);
    }
    if (!forward_threads_.empty() && meanings_.is_forward(event)) note_sequence(thread, cursor);
  }

  void begin_phase(PlayedThread& thread, const Event& event, Phase phase) {
    attributor_.begin_phase(*thread.attributed, event.start_ns, phase);
    open(thread, event, false);
  }

  void begin_scope(PlayedThread& thread, const Event& event) {
    const Role role = meanings_[event].role;
    if (role == Role::kOptimizerStep) begin_phase(thread, event, Phase::kOptimizer);
    if (role == Role::kDataLoader) begin_phase(thread, event, Phase::kDataWait);
    if (role == Role::kCompile) begin_phase(thread, event, Phase::kCompile);
    attributor_.begin_scope(*thread.attributed, event.start_ns, event.name,
                            open(thread, event, true), false);
    if (event.detail != 0) {
      const Detail& detail = details_[event.detail];
      attributor_.describe(*thread.attributed, detail.source, detail.signature);
    }
  }

  // Files of 2021 have no addresses, so a free is paired with the latest block of its size.
  void change_memory(PlayedThread& thread, const Event& event) {
    const auto device = static_cast<int32_t>(event.name);
    const int64_t bytes = event.duration_ns;
    uint64_t address = event.id;
    if (address == 0) {
      uint64_t& live = unaddressed_[{device, std::abs(bytes)}];
      if (bytes < 0 && live == 0) return;
      address = static_cast<uint64_t>(std::abs(bytes)) << 24U ^ (bytes < 0 ? live-- : ++live);
    }
    if (bytes > 0) heap_.allocate(*thread.attributed, event.start_ns, device, address, bytes);
    if (bytes < 0) heap_.release(event.start_ns, device, address, -bytes);
  }

  void start_work(const Cursor& cursor) {
    const auto& [start_ns, duration_ns, correlation, name, detail] = *cursor.at;
    const int64_t bytes = detail == 0 ? 0 : json::to_integer(timeline_.text(detail)).value_or(0);
    const Track& stream = *cursor.track;
    const auto kind = static_cast<int>(cursor.kind) - static_cast<int>(Kind::kKernel);
    launches_.start({static_cast<WorkKind>(kind), name,
                     is_named(stream.pid) ? 0 : static_cast<uint32_t>(stream.pid),
                     is_named(stream.tid) ? stream.index : static_cast<uint64_t>(stream.tid),
                     correlation,
                     static_cast<uint64_t>(std::clamp<int64_t>(bytes, 0, kLongestSpanNs)), start_ns,
                     start_ns + duration_ns});
  }

  void begin(const Cursor& cursor) {
    PlayedThread& thread = threads_[cursor.track->index - 1];
    const Event& event = *cursor.at;
    if (cursor.kind < Kind::kRuntime && open_.size() >= kMaxOpenSpans) [[unlikely]] {
      ++process_.lost["too_deep_spans"];
      return;
    }
    switch (cursor.kind) {
      case Kind::kOperator:
        return begin_operator(thread, cursor);
      case Kind::kScope:
        return begin_scope(thread, event);
      case Kind::kRuntime:
        return launches_.call(*thread.attributed, event.name, event.id, event.start_ns,
                              event.end_ns());
      case Kind::kMemory:
        return change_memory(thread, event);
      case Kind::kBackward:
        return begin_phase(thread, event, Phase::kBackward);
      case Kind::kForward:
        attributor_.begin_activity(*thread.attributed, event.start_ns, Activity::kForward);
        open(thread, event, false);
        return;
      case Kind::kModule:
        attributor_.begin_module(*thread.attributed, event.start_ns, meanings_[event].module);
        open(thread, event, false);
        return;
      default:
        return start_work(cursor);
    }
  }

  Timeline& timeline_;
  Process& process_;
  const Meanings& meanings_;
  std::vector<Step> steps_;
  StepFilter filter_;
  Observer& observer_;
  attribution::Attributor attributor_;
  attribution::Heap heap_;
  attribution::Launches launches_;
  Details details_;
  std::vector<PlayedThread> threads_;  // As Timeline::tracks.
  bool describes_;
  std::map<uint16_t, uint32_t> forward_threads_;
  OpenSpans open_;
  std::map<std::pair<int32_t, int64_t>, uint64_t> unaddressed_;
  size_t step_ = 0;
  int64_t next_step_ns_ = INT64_MAX;
  bool is_step_used_ = false;
};

}  // namespace

void play(Timeline& timeline, StepFilter filter, Observer& observer, io::Progress& progress) {
  Process& process = timeline.process;
  const Meanings meanings(timeline);
  std::vector<Step> steps = find_steps(timeline, meanings);
  infer_passes(timeline, meanings, steps);
  observer.begin_process(process);
  Player(timeline, meanings, std::move(steps), filter, observer).run(progress);
  if (process.lost.contains("too_deep_spans")) {
    process.notices.push_back(
        fmt::format("{} has more than the limit of {} spans open at once. The rest are skipped.",
                    process.file, kMaxOpenSpans));
  }
  observer.end_process(process);
}

}  // namespace opscope::kineto
