#include "import/native/event_reader.h"

#include <algorithm>
#include <utility>

#include "import/native/arguments.h"
#include "io/read_error.h"

namespace opscope::native {
namespace {

int64_t paging_ns(format::PagingRecord record, double fault_ns) {
  constexpr double kReleaseShareOfFault = 0.25;
  constexpr double kLongestNs = 1e12;  // Keeps a damaged file's sums in range.
  const double faults = static_cast<double>(record.page_faults) +
                        kReleaseShareOfFault * static_cast<double>(record.released_pages);
  return static_cast<int64_t>(std::min(faults * fault_ns, kLongestNs));
}

}  // namespace

using format::RecordType;

EventReader::EventReader(const Recording& recording, uint64_t start_ticks)
    : recording_(recording),
      clock_(recording.clock),
      now_ns_(recording.start_ns),
      steps_(recording, out_),
      devices_(recording.file, recording.device_chunks, start_ticks),
      requests_(list_requests(recording)),
      samples_(recording, threads_, out_) {
  for (uint32_t stream = 0; const format::ChunkEntry& chunk : recording.file.chunks()) {
    if (chunk.header.stream == format::kDefinitionStream || is_device_chunk(chunk)) continue;
    const bool is_new = std::exchange(stream, chunk.header.stream) != chunk.header.stream;
    Cursor& cursor = is_new ? cursors_.emplace_back() : cursors_.back();
    if (is_new || (start_ticks != 0 && chunk.header.opened.ticks <= start_ticks)) {
      cursor.thread = stream & ~format::kStepStreamBit;
      cursor.has_steps = cursor.thread != stream;
      cursor.has_detail =
          recording.process.budget != 0 && !cursor.has_steps && stream != format::kSampleStream;
      cursor.ticks = chunk.header.opened.ticks;
      cursor.chunks = {&chunk, 1};
    } else {
      cursor.chunks = {cursor.chunks.data(), &chunk + 1};
    }
  }
  for (Cursor& cursor : cursors_) {
    waiting_.push(&cursor);
    ++open_streams_[cursor.thread];
  }
}

bool EventReader::read(Batch& batch) {
  // The events go into the caller's own memory, which is in the cache of the core that calls.
  batch.clear();
  batch.events.assign(out_.events.begin(), out_.events.end());
  out_.events.clear();
  std::swap(batch, out_);
  try {
    fill();
  } catch (const format::FileError& error) {
    throw io::ReadError(error.what());
  }
  recording_.count(std::exchange(devices_.damage, {}), out_.lost);
  out_.lost[Loss::kMalformedRecords] += std::exchange(devices_.malformed_chunks, 0);
  std::swap(batch, out_);
  return !is_finished_;
}

void EventReader::fill() {
  while (!out_.is_full()) {
    const uint64_t device_ticks = devices_.next_ticks();
    const uint64_t thread_ticks = waiting_.empty() ? UINT64_MAX : waiting_.top()->ticks;
    const uint64_t request_ticks = requests_.empty() ? UINT64_MAX : requests_.back().start_ticks;
    if (!requests_.empty() && request_ticks <= std::min(device_ticks, thread_ticks)) {
      now_ns_ = std::max(now_ns_, clock_.to_ns(request_ticks));
      steps_.begin_request(now_ns_, requests_.back().thread, requests_.back().step);
      requests_.pop_back();
      continue;
    }
    if (device_ticks < thread_ticks) {
      add_device_record();
      continue;
    }
    if (waiting_.empty()) {
      const format::FileReader& file = recording_.file;
      if (file.stop_info().ending != format::Ending::kNone && file.damage().missing_bytes == 0) {
        now_ns_ = std::max(now_ns_, clock_.to_ns(file.stop_info().stop.ticks));
      }
      out_.add(EventKind::kLastRecord, 0, now_ns_);
      steps_.finish(now_ns_);
      is_finished_ = true;
      return;
    }
    Cursor& cursor = *waiting_.top();
    waiting_.pop();
    if (read_until(cursor,
                   std::min({device_ticks, requests_.empty() ? UINT64_MAX : request_ticks - 1,
                             waiting_.empty() ? UINT64_MAX : waiting_.top()->ticks}))) {
      waiting_.push(&cursor);
      continue;
    }
    if (cursor.thread == format::kSampleStream) samples_.send_waiting_samples();
    cursor.body = std::vector<uint8_t>();
    forget_calls(cursor);
    if (--open_streams_[cursor.thread] != 0) continue;
    if (threads_[cursor.os_thread] == cursor.thread) threads_.erase(cursor.os_thread);
    out_.add(EventKind::kThreadEnd, cursor.thread, now_ns_);
  }
}

/// False once the thread has no more records.
bool EventReader::read_until(Cursor& cursor, uint64_t limit_ticks) {
  while (cursor.ticks <= limit_ticks && !out_.is_full()) {
    now_ns_ = std::max(now_ns_, clock_.to_ns(cursor.ticks));
    steps_.advance(now_ns_);
    const bool may_skip = is_skipping(cursor) || !cursor.skipped.empty();
    if (!cursor.has_record) [[unlikely]] {
      load_chunk(cursor);
    } else if (!may_skip || !skip_record(cursor)) {
      add_record(cursor);
    }
    if (!may_skip && !cursor.has_steps && !steps_.is_in_dropped_time()) {
      read_usual_records(cursor, limit_ticks);
    }
    cursor.has_record = cursor.decoder.next(cursor.record);
    if (cursor.has_record) [[likely]] {
      cursor.ticks += cursor.record.ticks;
      continue;
    }
    if (cursor.decoder.malformed()) {
      ++out_.lost[Loss::kMalformedRecords];
      cursor.next_index = UINT32_MAX;
    }
    if (cursor.chunks.empty()) return false;
    const bool has_skipped = skip_unwanted_chunks(cursor);
    cursor.ticks = cursor.chunks.front().header.opened.ticks;
    // Before other threads move time on, which would be charged to this one's stale spans.
    if (cursor.chunks.front().header.index != cursor.next_index) {
      cursor.skipped.clear();
      if (!has_skipped) out_.add(EventKind::kGap, cursor.thread, now_ns_);
    }
  }
  return true;
}

/// False if the record is to be read all the same.
bool EventReader::skip_record(Cursor& cursor) {
  const format::DecodedRecord& record = cursor.record;
  const bool skips = is_skipping(cursor);
  std::vector<bool>& skipped = cursor.skipped;
  const bool begins = record.type <= RecordType::kPhase || record.type == RecordType::kCall ||
                      (record.type == RecordType::kStillOpen && cursor.after_gap) ||
                      (record.type == RecordType::kExtension && record.begins_span);
  if (begins) {
    skipped.push_back(skips);
    return skips;
  }
  if (record.type == RecordType::kEnd || record.type == RecordType::kEndBelow) {
    if (skipped.empty()) return false;
    const bool was_skipped = skipped.back();
    skipped.pop_back();
    return was_skipped;
  }
  // The other stream has none of these. A later call of the chunk may refer to a signature.
  return skips && record.type != RecordType::kStep && record.type != RecordType::kSignature &&
         record.type != RecordType::kScopeEnd && !record.is(format::ExtensionType::kRootCall) &&
         !is_collective_record(record) && !record.is(format::ExtensionType::kOutOfMemory) &&
         !(cursor.has_steps && record.is(format::ExtensionType::kRecorderTime));
}

bool EventReader::skip_unwanted_chunks(Cursor& cursor) {
  const auto step_of = [&](size_t index) {
    return format::StepState::unpack(cursor.chunks[index].header.step_state).step;
  };
  const size_t before = cursor.chunks.size();
  while (cursor.has_detail && cursor.chunks.size() > 1 && !recording_.confirms(step_of(1)) &&
         !recording_.detail.admits(step_of(0), step_of(1))) {
    cursor.chunks = cursor.chunks.subspan(1);
  }
  return cursor.chunks.size() != before;
}

/// Most records begin an operator or end a span. This takes a run of them in a tight loop.
[[gnu::flatten]] void EventReader::read_usual_records(Cursor& cursor, uint64_t limit_ticks) {
  format::RecordDecoder decoder = cursor.decoder;
  uint64_t ticks = cursor.ticks;
  int64_t now_ns = now_ns_;
  Event* leaf = nullptr;  // The operator that the previous record began.
  while (!out_.is_full()) {
    format::OperatorRecord begin;
    format::EndRecord end;
    uint64_t elapsed = 0;
    const bool ends = decoder.next_as(end, elapsed);
    if ((!ends && !decoder.next_as(begin, elapsed)) || ticks + elapsed > limit_ticks) break;
    cursor.decoder = decoder;
    now_ns = std::max(now_ns, clock_.to_ns(ticks += elapsed));
    if (!ends) {
      leaf = &out_.add(EventKind::kOperator, cursor.thread, now_ns);
      leaf->id = name(begin.name);
    } else if (leaf != nullptr) {
      leaf->begin.has_ended = true;
      std::exchange(leaf, nullptr)->end_ns = now_ns;
    } else {
      out_.add(EventKind::kEnd, cursor.thread, now_ns);
    }
  }
  cursor.ticks = ticks;
  now_ns_ = now_ns;
}

// Earlier events may still point to a signature that is no longer needed here.
void EventReader::keep(std::shared_ptr<const Signature>&& signature) {
  if (signature) out_.signatures.push_back(std::move(signature));
}

void EventReader::forget_calls(Cursor& cursor) {
  for (auto& entry : std::exchange(cursor.calls, {})) keep(std::move(entry.second.signature));
}

void EventReader::load_chunk(Cursor& cursor) {
  const format::ChunkEntry& chunk = cursor.chunks.front();
  cursor.chunks = cursor.chunks.subspan(1);
  const bool has_samples = cursor.thread == format::kSampleStream;
  if (cursor.os_thread == 0 && !has_samples) {
    cursor.os_thread = chunk.header.os_thread;
    threads_[cursor.os_thread] = cursor.thread;
    out_.add(EventKind::kThreadBegin, cursor.thread, now_ns_).correlation = cursor.os_thread;
  }
  forget_calls(cursor);
  cursor.decoder = {};
  format::DamageCounts damage;
  const bool is_loaded = recording_.file.load(chunk, cursor.body, damage);
  recording_.count(damage, out_.lost);
  if (!is_loaded) {
    out_.add(EventKind::kGap, cursor.thread, now_ns_);
    return;
  }
  cursor.decoder = format::RecordDecoder(cursor.body);
  cursor.after_gap = chunk.header.index != std::exchange(cursor.next_index, chunk.header.index + 1);
  // Samples are written late, so their chunk's header may name a step that has not begun.
  if (cursor.after_gap && !has_samples && !cursor.has_detail)
    steps_.resume(now_ns_, format::StepState::unpack(chunk.header.step_state));
}

uint32_t EventReader::index_in(const IdIndex& ids, uint64_t id) {
  const uint32_t index = ids.find(id);
  if (index == 0) [[unlikely]] {
    ++out_.lost[Loss::kUnnamedRecords];
  }
  return index;
}

/// A span that a later version wrote is skipped, and still takes its end.
[[gnu::always_inline]] inline Event& EventReader::add_begin(uint32_t thread,
                                                            const format::DecodedRecord& record) {
  Event& event = out_.add(EventKind::kUnknownSpan, thread, now_ns_);
  if (record.type == RecordType::kOperator) {
    event.kind = EventKind::kOperator;
    event.id = name(record.as<format::OperatorRecord>().name);
    event.begin = {};
  } else if (record.type == RecordType::kNode) {
    const auto node = record.as<format::NodeRecord>();
    event.kind = EventKind::kNode;
    event.id = name(node.name);
    event.begin = {.forward_thread = node.forward_thread,
                   .sequence = node.sequence_plus_one - 1,
                   .pass = node.pass_plus_one,
                   .has_pre_hooks = (node.hooks & format::kHasPreHooks) != 0,
                   .has_post_hooks = (node.hooks & format::kHasPostHooks) != 0};
  } else if (record.type == RecordType::kModule) {
    const auto call = record.as<format::ModuleRecord>();
    event.kind = EventKind::kModule;
    event.id = index_in(recording_.modules, call.module);
    event.begin = {.method = optional_name(call.method)};
  } else if (const auto phase = record.as<format::PhaseRecord>();
             record.type == RecordType::kPhase &&
             phase.phase == static_cast<uint64_t>(format::Phase::kForward)) {
    event.kind = EventKind::kActivity;
    event.activity = Activity::kForward;
    event.begin = {};
  } else if (record.type == RecordType::kPhase &&
             phase.phase <= static_cast<uint64_t>(Phase::kCompile)) {
    const bool compiles = phase.phase == static_cast<uint64_t>(Phase::kCompile);
    event.kind = compiles ? EventKind::kCompile : EventKind::kPhase;
    event.id = compiles ? optional_name(phase.name) : static_cast<uint32_t>(phase.phase);
    event.begin = {};
  } else if (record.is(format::ExtensionType::kRegion)) {
    event.kind = EventKind::kRegion;
    const uint64_t region = record.as<format::RegionRecord>().region;
    event.id = region == 0 ? 0 : index_in(recording_.regions, region);
    event.begin = {};
  } else {
    ++out_.lost[Loss::kUnknownRecords];
  }
  return event;
}

[[gnu::always_inline]] inline void EventReader::add_record(Cursor& cursor) {
  const format::DecodedRecord& record = cursor.record;
  if (record.type == RecordType::kEnd) {
    out_.add(EventKind::kEnd, cursor.thread, now_ns_);
  } else if (record.type <= RecordType::kPhase && record.type >= RecordType::kOperator) {
    add_begin(cursor.thread, record);
  } else if (record.type == RecordType::kCall) {
    const KnownCall& call = cursor.calls[record.as<format::CallRecord>().slot];
    if (!call.signature) ++out_.lost[Loss::kUnnamedRecords];
    Event& event = out_.add(EventKind::kOperator, cursor.thread, now_ns_);
    event.id = call.name;
    event.source = call.source;
    event.signature = call.signature.get();
    event.begin = {};
  } else {
    add_other_record(cursor);
  }
}

void EventReader::add_other_record(Cursor& cursor) {
  const format::DecodedRecord& record = cursor.record;
  const auto add = [&](EventKind kind, uint32_t id = 0) -> Event& {
    Event& event = out_.add(kind, cursor.thread, now_ns_);
    event.id = id;
    return event;
  };
  switch (record.type) {
    case RecordType::kEndBelow:
      add(EventKind::kEnd,
          std::min<uint64_t>(record.as<format::EndBelowRecord>().still_open, UINT32_MAX));
      return;
    case RecordType::kScopeBegin: {
      const auto scope = record.as<format::ScopeBeginRecord>();
      add(scope.is_asynchronous != 0 ? EventKind::kAsyncScope : EventKind::kScope, name(scope.name))
          .correlation = scope.key;
      return;
    }
    case RecordType::kScopeEnd:
      add(EventKind::kScopeEnd).correlation = record.as<format::ScopeEndRecord>().key;
      return;
    case RecordType::kStep: {
      const auto step = record.as<format::StepRecord>();
      if (format::StepState::unpack(step.step_state).source > format::StepSource::kManual) break;
      steps_.end_step(now_ns_, cursor.thread, step);
      return;
    }
    case RecordType::kSequence: {
      const auto [torch_thread, next] = record.as<format::SequenceRecord>();
      add(EventKind::kSequence).begin = {.forward_thread = torch_thread, .sequence = next};
      return;
    }
    case RecordType::kSignature: {
      const auto it = record.as<format::SignatureRecord>();
      const NameIndex parameters = optional_name(it.parameters);
      auto signature = std::make_shared<Signature>();
      signature->serial = ++signatures_;
      if (!decode_arguments(record.text,
                            parameters == 0 ? "" : recording_.process.names[parameters],
                            signature->arguments)) {
        ++out_.lost[Loss::kUnknownRecords];
      }
      keep(std::exchange(cursor.calls[it.slot],
                         {name(it.name), optional_name(it.source), std::move(signature)})
               .signature);
      return;
    }
    case RecordType::kInputs:
      if (!inputs_ || record.text != input_bytes_) {
        input_bytes_ = record.text;
        keep(std::exchange(inputs_, make_inputs(decode_input_shapes(record.text))));
      }
      add(EventKind::kInputs).signature = inputs_.get();
      return;
    case RecordType::kNote: {
      constexpr std::array kNotes = {EventKind::kCompileFunction, EventKind::kCompileReason,
                                     EventKind::kCompileError, EventKind::kGraphBreak};
      const auto note = record.as<format::NoteRecord>();
      if (note.note >= kNotes.size()) break;
      add(kNotes.at(note.note), name(note.name));
      return;
    }
    case RecordType::kAllocate:
      return add_memory(EventKind::kMemory, cursor.thread, record.as<format::AllocateRecord>());
    case RecordType::kFree: {
      const auto [address, device_plus_one] = record.as<format::FreeRecord>();
      return add_memory(EventKind::kFree, cursor.thread, {address, 0, device_plus_one, false});
    }
    case RecordType::kStillOpen:
      if (const auto open = record.as<format::StillOpenRecord>(); cursor.after_gap) {
        const auto type = static_cast<RecordType>(std::min<uint64_t>(open.type, UINT8_MAX));
        format::DecodedRecord begin{.type = type, .fields = {open.id, open.method}, .text = {}};
        if (type == RecordType::kExtension) begin.extension = std::exchange(begin.fields[0], 0);
        add_begin(cursor.thread, begin).begin.predates = true;
        needs_earlier_chunks_ |= ++cursor.still_open >= format::kMaxStillOpenRecords;
      }
      return;
    default:
      if (record.type == RecordType::kExtension) return add_extension(cursor);
  }
  ++out_.lost[Loss::kUnknownRecords];
}

void EventReader::add_extension(const Cursor& cursor) {
  using format::ExtensionType;
  const format::DecodedRecord& record = cursor.record;
  if (record.begins_span) {
    add_begin(cursor.thread, record);
  } else if (record.is(ExtensionType::kCallSite)) {
    const uint64_t site = record.as<format::CallSiteRecord>().site;
    out_.add(EventKind::kCallSite, cursor.thread, now_ns_).id =
        site == 0 ? 0 : index_in(recording_.call_sites, site);
  } else if (record.is(ExtensionType::kRootCall)) {
    add_root_call(cursor);
  } else if (record.is(ExtensionType::kRecorderTime)) {
    const uint64_t ticks =
        std::min<uint64_t>(record.as<format::RecorderTimeRecord>().ticks, cursor.ticks);
    out_.add(EventKind::kRecorderTime, cursor.thread, now_ns_).self_ns =
        std::max<int64_t>(0, clock_.to_ns(cursor.ticks) - clock_.to_ns(cursor.ticks - ticks));
  } else if (record.is(ExtensionType::kPaging)) {
    const auto paging = record.as<format::PagingRecord>();
    Event& event = out_.add(EventKind::kPaging, cursor.thread, now_ns_);
    event.self_ns = paging_ns(paging, recording_.process.page_fault_ns);
    event.paging = {static_cast<uint32_t>(paging.page_faults),
                    static_cast<uint32_t>(paging.regained_pages)};
  } else if (record.is(ExtensionType::kCompiledCall)) {
    out_.add(EventKind::kCompiledCall, cursor.thread, now_ns_).id =
        record.as<format::CompiledCallRecord>().begins != 0 ? 1 : 0;
  } else if (record.is(ExtensionType::kGraphNode)) {
    const auto [node, original] = record.as<format::GraphNodeRecord>();
    Event& event = out_.add(original == 0 ? EventKind::kGraphNode : EventKind::kGraphNodeCopy,
                            cursor.thread, now_ns_);
    event.correlation = node;
    if (original != 0) event.begin = {.sequence = original};
  } else if (record.is(ExtensionType::kOutOfMemory)) {
    out_.add(EventKind::kOutOfMemory, cursor.thread, now_ns_).id =
        name(record.as<format::OutOfMemoryRecord>().message);
  } else if (is_collective_record(record)) {
    collectives_.add(record, cursor.thread, now_ns_, signatures_, out_);
  } else if (!samples_.add(record, now_ns_)) {
    ++out_.lost[Loss::kUnknownRecords];
  }
}

void EventReader::add_root_call(const Cursor& cursor) {
  const auto record = cursor.record.as<format::RootCallRecord>();
  const auto known = recording_.root_calls.find(record.call_class);
  if (known == recording_.root_calls.end()) {
    ++out_.lost[Loss::kUnnamedRecords];
    return;
  }
  const auto ns_before = [&](uint64_t ticks) {
    return clock_.to_ns(cursor.ticks - std::min(ticks, cursor.ticks));
  };
  Event& call = out_.events.emplace_back(known->second);
  call.thread = cursor.thread;
  call.end_ns = std::clamp(ns_before(record.ticks_since_end), recording_.start_ns, now_ns_);
  call.start_ns = std::clamp(ns_before(record.ticks_since_start), recording_.start_ns, call.end_ns);
}

void EventReader::add_memory(EventKind kind, uint32_t thread, format::AllocateRecord record) {
  if (record.device_plus_one > INT16_MAX) {
    ++out_.lost[Loss::kMalformedRecords];
    return;
  }
  Event& event = out_.add(kind, thread, now_ns_);
  event.correlation = record.address;
  event.memory = {.bytes = static_cast<int64_t>(record.bytes.value),
                  .device = static_cast<int32_t>(record.device_plus_one.value) - 1,
                  .predates = record.predates != 0};
}

/// A thread that has no records of its own, such as NCCL's, is in no module.
uint32_t EventReader::launching_thread(uint64_t os_thread) {
  const auto [found, is_new] = threads_.try_emplace(os_thread, last_unseen_thread_ - 1);
  if (is_new)
    out_.add(EventKind::kThreadBegin, --last_unseen_thread_, now_ns_).correlation = os_thread;
  return found->second;
}

void EventReader::add_device_record() {
  const format::DecodedRecord record = devices_.take();
  const auto add = [&](EventKind kind, uint32_t thread, const auto& it) -> Event& {
    Event& event = out_.add(kind, thread, clock_.to_ns(record.ticks));
    event.id = name(it.name);
    event.end_ns = std::max(event.start_ns, clock_.to_ns(record.ticks + it.duration_ticks));
    event.correlation = it.correlation;
    return event;
  };
  constexpr std::array kKinds = {EventKind::kKernel, EventKind::kCopy, EventKind::kMemset};
  if (record.type == RecordType::kRuntimeCall) {
    const auto call = record.as<format::RuntimeCallRecord>();
    add(EventKind::kRuntime, launching_thread(call.os_thread), call);
  } else if (const auto it = record.as<format::DeviceWorkRecord>();
             record.type == RecordType::kDeviceWork && it.kind < kKinds.size()) {
    Event::Work& work = add(kKinds.at(it.kind), 0, it).work;
    work.device = static_cast<uint32_t>(it.device);
    work.stream = it.stream;
    work.bytes = static_cast<int64_t>(it.bytes_or_node.value);
  } else {
    ++out_.lost[Loss::kUnknownRecords];
  }
}

}  // namespace opscope::native
