#include "export/perfetto.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <protozero/pbf_writer.hpp>
#include <set>
#include <utility>

#include "io/unicode.h"
#include "model/python_stacks.h"
#include "model/string_pool.h"
#include "model/track.h"

namespace opscope::exporter {
namespace {

// Field numbers and constants, by message, from Perfetto's protos/perfetto/trace.
namespace pb {
enum TraceField : uint8_t { kPacket = 1 };
enum TracePacket : uint8_t {
  kTimestamp = 8,
  kSequence = 10,
  kTrackEvent = 11,
  kInternedData = 12,
  kSequenceFlags = 13,
  kTrackDescriptor = 60,
};
enum SequenceFlags : uint8_t { kStateCleared = 1, kNeedsState = 2 };
enum TrackEvent : uint8_t {
  kCategoryId = 3,
  kAnnotation = 4,
  kType = 9,
  kNameId = 10,
  kTrack = 11,
  kCounterValue = 30,
  kFlow = 47,
  kFlowEnd = 48,
};
enum TrackEventType : uint8_t { kBegin = 1, kEnd = 2, kInstant = 3, kCounter = 4 };
enum DebugAnnotation : uint8_t { kKeyId = 1, kNumber = 4, kTextId = 17 };
enum InternedData : uint8_t { kCategories = 1, kNames = 2, kKeys = 3, kTexts = 29 };
enum InternedString : uint8_t { kId = 1, kText = 2 };
enum TrackDescriptor : uint8_t {
  kUuid = 1,
  kTrackName = 2,
  kProcess = 3,
  kParent = 5,
  kCounterDescriptor = 8,
  kChildOrdering = 11,
  kSiblingRank = 12,
};
enum ProcessDescriptor : uint8_t { kPid = 1, kProcessName = 6 };
enum CounterDescriptor : uint8_t { kUnit = 3 };
constexpr int kNanoseconds = 1;
constexpr int kBytes = 3;
constexpr int kExplicitOrder = 3;
}  // namespace pb

/// One sequence of packets, and the texts that it has interned.
class PacketStream {
 public:
  explicit PacketStream(io::OutputFile& out) : out_(out) { forget_texts(); }

  void packet(pb::SequenceFlags flags, const auto& fill) {
    bytes_.clear();
    {
      protozero::pbf_writer trace(bytes_);
      protozero::pbf_writer packet(trace, pb::kPacket);
      packet.add_uint32(pb::kSequence, 1);
      packet.add_uint32(pb::kSequenceFlags, flags);
      fill(packet);
      if (!new_texts_.empty()) packet.add_message(pb::kInternedData, new_texts_);
    }
    out_.write(bytes_);
    new_texts_.clear();
    if (interned_bytes_ > kMostInternedBytes) forget_texts();
  }

  /// Only while a packet is being filled.
  uint64_t intern(pb::InternedData table, std::string_view text) {
    StringPool& ids = tables_[std::min<size_t>(table - 1, tables_.size() - 1)];
    const size_t known = ids.strings().size();
    const uint64_t id = ids.intern(text) + uint64_t{1};
    if (id > known) {
      protozero::pbf_writer data(new_texts_);
      protozero::pbf_writer entry(data, table);
      entry.add_uint64(pb::kId, id);
      entry.add_string(pb::kText, io::valid_utf8(text));
      interned_bytes_ += text.size() + sizeof(std::string);
    }
    return id;
  }

 private:
  static constexpr size_t kMostInternedBytes = size_t{8} << 20U;

  void forget_texts() {
    for (StringPool& table : tables_) table = {};
    interned_bytes_ = 0;
    packet(pb::kStateCleared, [](protozero::pbf_writer& /*packet*/) {});
  }

  io::OutputFile& out_;
  std::string bytes_;
  std::string new_texts_;
  std::array<StringPool, 4> tables_;
  size_t interned_bytes_ = 0;
};

class PerfettoExporter : public TimelineExporter {
 public:
  PerfettoExporter(io::OutputFile& out, HostOffsets hosts)
      : TimelineExporter(out.folder()), hosts_(std::move(hosts)), stream_(out) {}

 private:
  struct TrackState {
    Lanes lanes;
    std::vector<uint64_t> uuids;  // By lane. Perfetto shows tracks of one name as one.
  };

  /// Of one thread's Python.
  struct OpenFrames {
    uint64_t track = 0;
    std::vector<std::string> labels;  // Outermost first.
    int64_t end_ns = INT64_MIN;
  };

  /// Writes the ends of a track's slices.
  auto closer(const TrackState& state) {
    return [this, &state](size_t lane, int64_t end_ns) { write_end(state.uuids[lane], end_ns); };
  }

  void begin_timeline(int64_t first_ns) override {
    tracks_.clear();
    python_.clear();
    forward_flows_.assign(process().contexts.size(), 0);
    // Perfetto drops what has a negative time.
    offset_ns_ = std::max(hosts_.unix_offset_ns(process()), -first_ns);
    if (process_number() < process_uuids_.size()) return;  // A further window.
    // It also joins processes by their pid, which ranks on different machines may share.
    auto pid = std::max(1, static_cast<int32_t>(process().pid & 0x3fffffffU));
    while (!pids_.insert(pid).second) ++pid;
    process_uuids_.push_back(describe_track([&](protozero::pbf_writer& track) {
      track.add_enum(pb::kChildOrdering, pb::kExplicitOrder);
      protozero::pbf_writer descriptor(track, pb::kProcess);
      descriptor.add_int32(pb::kPid, pid);
      descriptor.add_string(pb::kProcessName, io::valid_utf8(process().title()));
    }));
  }

  void write(const Event& event, std::string_view name, std::string_view details) override {
    if (event.kind == EventKind::kMemory) {
      count(Track::of(event), event.start_ns, event.memory.live_bytes);
      return;
    }
    if (event.kind == EventKind::kSample) return write_sample(event);
    if (event.kind == EventKind::kStep) {
      count({TrackType::kStepTime}, event.start_ns, event.duration_ns());
    }
    const uint64_t launch_flow = event.has_launch ? write_launch(event) : 0;
    auto& [track, state] = *tracks_.try_emplace(Track::of(event)).first;
    const size_t lane = state.lanes.place(event, closer(state)).lane;
    write_event(
        pb::kBegin, uuid(track, state, lane), event.start_ns, [&](protozero::pbf_writer& out) {
          out.add_uint64(pb::kNameId, stream_.intern(pb::kNames, name));
          out.add_uint64(pb::kCategoryId, stream_.intern(pb::kCategories, kind_name(event.kind)));
          annotate(event, details, out);
          // A flow may not end before it starts, though a skewed clock can have it so.
          if (launch_flow != 0) {
            const bool follows_launch = event.start_ns > event.work.launch_start_ns;
            out.add_fixed64(follows_launch ? pb::kFlowEnd : pb::kFlow, launch_flow);
          }
          link_backward(event, out);
        });
  }

  void end_timeline() override {
    for (auto& entry : tracks_) entry.second.lanes.close_all(closer(entry.second));
    for (auto& entry : python_) end_frames(entry.second, 0);
  }

  void end_frames(OpenFrames& open, size_t kept) {
    for (; open.labels.size() > kept; open.labels.pop_back()) write_end(open.track, open.end_ns);
  }

  /// A function's slice lasts as long as the samples that follow one another have it. The modules
  /// and the operator that a sample lay in are below it, and the exact ones on the next track.
  /// Their names differ, so that a query by name counts each call once.
  void write_sample(const Event& event) {
    const Track track = Track::of(event);
    OpenFrames& open = python_[event.thread];
    open.track = uuid(track, tracks_[track], 0);
    const auto [outer, inner] = split_at_torch(process(), event.id);
    std::vector<std::string> labels;
    labels.reserve(open.labels.size());
    for (const StackIndex frame : outer)
      labels.push_back(function_label(function_of(process(), frame)));
    if (event.activity != Activity::kOther && event.activity != Activity::kForward) {
      labels.push_back(fmt::format("in {}", activity_word(event.activity)));
    }
    if (event.context != kOutside)
      labels.push_back(fmt::format("in {}", names().module_label(event.context)));
    for (const StackIndex frame : inner)
      labels.push_back(function_label(function_of(process(), frame)));
    if (event.outermost != 0) labels.push_back(fmt::format("in {}", text(event.outermost)));
    if (event.sample.status != ThreadStatus::kRunning) {
      labels.push_back(
          fmt::format("({})", kThreadStatusNames.at(static_cast<size_t>(event.sample.status))));
    }
    const int64_t start_ns = std::max(event.start_ns - event.sample.ns, open.end_ns);
    const auto kept = std::ranges::mismatch(open.labels, labels).in1 - open.labels.begin();
    end_frames(open, start_ns == open.end_ns ? static_cast<size_t>(kept) : 0);
    for (const std::string& label : std::span(labels).subspan(open.labels.size())) {
      write_event(pb::kBegin, open.track, start_ns, [&](protozero::pbf_writer& out) {
        out.add_uint64(pb::kNameId, stream_.intern(pb::kNames, label));
        out.add_uint64(pb::kCategoryId, stream_.intern(pb::kCategories, kind_name(event.kind)));
      });
    }
    open.labels = std::move(labels);
    open.end_ns = std::max(start_ns, event.start_ns);
  }

  /// Each thread's Python lies right above its other events.
  static int32_t rank_of(const Track& track) {
    constexpr int32_t kThreads = 1 << 20;
    if (track.type != TrackType::kPython && track.type != TrackType::kThread) {
      return static_cast<int32_t>(track.type) * 2 * kThreads;
    }
    return static_cast<int32_t>(TrackType::kPython) * 2 * kThreads +
           2 * static_cast<int32_t>(std::min<int64_t>(track.owner, kThreads)) +
           (track.type == TrackType::kThread ? 1 : 0);
  }

  uint64_t describe_track(const std::function<void(protozero::pbf_writer&)>& fill) {
    stream_.packet(pb::kNeedsState, [&](protozero::pbf_writer& packet) {
      protozero::pbf_writer track(packet, pb::kTrackDescriptor);
      track.add_uint64(pb::kUuid, ++last_uuid_);
      fill(track);
    });
    return last_uuid_;
  }

  uint64_t uuid(const Track& track, TrackState& state, size_t lane) {
    if (lane < state.uuids.size()) return state.uuids[lane];
    return state.uuids.emplace_back(describe_track([&](protozero::pbf_writer& out) {
      out.add_uint64(pb::kParent, process_uuids_[process_number()]);
      out.add_string(pb::kTrackName, io::valid_utf8(track.name(process())));
      out.add_int32(pb::kSiblingRank, rank_of(track));
      if (track.type >= TrackType::kStepTime) {
        protozero::pbf_writer(out, pb::kCounterDescriptor)
            .add_enum(pb::kUnit, track.type == TrackType::kMemory ? pb::kBytes : pb::kNanoseconds);
      }
    }));
  }

  template <class Fill>
  void write_event(pb::TrackEventType type, uint64_t track, int64_t time_ns, const Fill& fill) {
    stream_.packet(pb::kNeedsState, [&](protozero::pbf_writer& packet) {
      packet.add_uint64(pb::kTimestamp,
                        static_cast<uint64_t>(time_ns) + static_cast<uint64_t>(offset_ns_));
      protozero::pbf_writer event(packet, pb::kTrackEvent);
      event.add_enum(pb::kType, type);
      event.add_uint64(pb::kTrack, track);
      fill(event);
    });
  }

  void write_end(uint64_t track, int64_t time_ns) {
    write_event(pb::kEnd, track, time_ns, [](protozero::pbf_writer& /*event*/) {});
  }

  void count(const Track& track, int64_t time_ns, int64_t value) {
    write_event(pb::kCounter, uuid(track, tracks_[track], 0), time_ns,
                [&](protozero::pbf_writer& out) { out.add_int64(pb::kCounterValue, value); });
  }

  /// A mark for each piece of work, since one flow cannot fan out to all those of a graph launch.
  uint64_t write_launch(const Event& event) {
    const Track thread{TrackType::kThread, event.thread};
    write_event(pb::kInstant, uuid(thread, tracks_[thread], 0), event.work.launch_start_ns,
                [&](protozero::pbf_writer& out) {
                  out.add_uint64(pb::kNameId, stream_.intern(pb::kNames, "launch"));
                  out.add_fixed64(pb::kFlow, ++last_flow_);
                });
    return last_flow_;
  }

  void link_backward(const Event& event, protozero::pbf_writer& out) {
    uint64_t& flow = forward_flows_[event.context];
    if (event.is_module_call()) {
      flow = ++last_flow_;
      out.add_fixed64(pb::kFlow, flow);
    } else if (event.kind == EventKind::kNode && flow != 0) {
      out.add_fixed64(pb::kFlowEnd, std::exchange(flow, 0));
    }
  }

  void annotate(const Event& event, std::string_view details, protozero::pbf_writer& out) {
    const auto add_text = [&](std::string_view key, std::string_view value) {
      if (value.empty()) return;
      protozero::pbf_writer annotation(out, pb::kAnnotation);
      annotation.add_uint64(pb::kKeyId, stream_.intern(pb::kKeys, key));
      annotation.add_uint64(pb::kTextId, stream_.intern(pb::kTexts, value));
    };
    const auto add_number = [&](std::string_view key, int64_t value) {
      if (value == 0) return;
      protozero::pbf_writer annotation(out, pb::kAnnotation);
      annotation.add_uint64(pb::kKeyId, stream_.intern(pb::kKeys, key));
      annotation.add_int64(pb::kNumber, value);
    };
    if (event.kind != EventKind::kModule) {
      add_text("module", names().module_label(event.context));
    } else if (const auto* module = names().module(event.context)) {
      add_text("type", module->type);
    }
    if (event.is_work()) add_text("operator", text(event.outermost));
    add_text("source", text(event.source));
    add_text("details", details);
    add_number("flops", event.flops);
    if (event.is_work()) add_number("bytes", event.work.bytes);
    add_number("correlation", static_cast<int64_t>(event.correlation));
  }

  HostOffsets hosts_;
  PacketStream stream_;
  std::set<int32_t> pids_;
  uint64_t last_uuid_ = 0;
  uint64_t last_flow_ = 0;
  std::vector<uint64_t> process_uuids_;
  // Of the current process.
  int64_t offset_ns_ = 0;
  std::map<Track, TrackState> tracks_;
  std::map<uint32_t, OpenFrames> python_;  // By thread.
  std::vector<uint64_t> forward_flows_;    // By context: the latest call that no node has followed.
};

}  // namespace

std::unique_ptr<TimelineExporter> make_perfetto_exporter(io::OutputFile& out, HostOffsets hosts) {
  return std::make_unique<PerfettoExporter>(out, std::move(hosts));
}

}  // namespace opscope::exporter
