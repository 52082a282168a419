#include "export/chrome.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iterator>

#include "export/payload_writer.h"
#include "io/json.h"
#include "model/name_resolver.h"

namespace opscope::exporter {
namespace {

using chrome::PayloadType;

// Threads keep their own numbers. What would not nest among their spans gets a track apart.
constexpr uint64_t kStepTid = 1'000'000'000;
constexpr uint64_t kFirstAsynchronousTid = 1'000'000'001;
constexpr uint64_t kFirstSliceTid = 1'100'000'000;
constexpr uint64_t kFirstRequestTid = 1'200'000'000;
constexpr size_t kMostAsynchronousTracks = 64;
constexpr size_t kFirstSparePid = 10'000'000;  // Above any of Linux's.
constexpr size_t kNameBytesPerEvent = size_t{1} << 20U;
constexpr size_t kFunctionsPerEvent = 256;
constexpr size_t kStacksPerEvent = 16'384;

/// By EventKind.
constexpr std::array<std::string_view, 9> kChromeCategories = {
    "cpu_op",       "cpu_op", "user_annotation", "module",    "phase",
    "cuda_runtime", "kernel", "gpu_memcpy",      "gpu_memset"};

std::string json_string(std::string_view text) {
  std::string json;
  json::append_string(json, text);
  return json;
}

void append_microseconds(std::string& out, int64_t ns) {
  if (ns < 0) out += '-';
  append_integer(out, std::abs(ns / 1000));
  append_integer(out, 1000 + std::abs(ns % 1000));
  out[out.size() - 4] = '.';  // In place of the 1 that kept the leading zeros.
}

/// As Kineto writes them.
std::string input_dims(const Signature& signature) {
  std::vector<std::string> all;
  for (const Argument& argument : signature.arguments) {
    std::vector<std::string> own;
    for (const TensorType& tensor : argument.tensors) {
      own.push_back(fmt::format("[{}]", fmt::join(tensor.sizes, ",")));
    }
    const bool is_tensor = argument.kind == Argument::Kind::kTensor && !own.empty();
    all.push_back(is_tensor ? own.front() : fmt::format("[{}]", fmt::join(own, ",")));
  }
  return fmt::format(R"("Input Dims":[{}],)", fmt::join(all, ","));
}

}  // namespace

// The document.

ChromeWriter::ChromeWriter(io::OutputFile& out, std::span<const ChromeProcess> processes)
    : out_(out), has_several_processes_(processes.size() > 1), expected_(processes) {
  for (const ChromeProcess& process : processes) {
    base_ns_ = std::min(base_ns_, process.unix_offset_ns);
  }
  out_.write("{\n");
  if (processes.size() == 1 && processes.front().is_imported) return;
  out_.write(fmt::format("\"{}\": {},\n\"displayTimeUnit\": \"ns\",\n\"{}\": {},\n",
                         chrome::kVersionKey, chrome::kExportVersion, chrome::kBaseTimeKey,
                         base_ns_));
}

void ChromeWriter::start_process(const ChromeProcess& process) {
  ++processes_started_;
  current_ = &process;
  written_ = {};
  written_.process = numbers_.add(process.window);
  shift_ns_ = static_cast<int64_t>(std::min<uint64_t>(
      static_cast<uint64_t>(process.unix_offset_ns) - static_cast<uint64_t>(base_ns_),
      chrome::kFarthestTimeNs));
  if (has_several_processes_) {
    add_member_event(chrome::kProcessEvent, chrome::kBaseTimeKey, std::to_string(base_ns_));
  }
}

void ChromeWriter::add_member(std::string_view key, std::string_view json) {
  if (has_several_processes_) {
    if (key != chrome::kBaseTimeKey) add_member_event(chrome::kMembersEvent, key, json);
  } else if (key == "traceEvents") {
    return;
  } else if (has_events_) {
    late_members_ += fmt::format(",\n\"{}\": {}", key, json);
  } else {
    out_.write(fmt::format("\"{}\": {},\n", key, json));
  }
}

void ChromeWriter::add_member_event(std::string_view name, std::string_view key,
                                    std::string_view json) {
  add_event(fmt::format(R"({{"ph":"M","name":"{}","args":{{"{}":{}}}}})", name, key, json));
}

void ChromeWriter::add_event(std::string_view json) {
  out_.write(std::exchange(has_events_, true) ? ",\n" : "\"traceEvents\": [\n");
  out_.write(json);
}

void ChromeWriter::finish() {
  out_.write(has_events_ ? "\n]" : "\"traceEvents\": []");
  out_.write(late_members_);
  out_.write("\n}\n");
}

// The process's own, unless another has taken it.
const std::string& ChromeWriter::unique_pid(const std::string& own_json) {
  const auto [found, is_new] = pids_.try_emplace({written_.process, own_json}, own_json);
  for (size_t spare = kFirstSparePid + taken_pids_.size();
       is_new && !taken_pids_.insert(found->second).second; ++spare) {
    found->second = own_json.starts_with('"')
                        ? fmt::format("{} {}\"", own_json.substr(0, own_json.size() - 1), spare)
                        : std::to_string(spare);
  }
  return found->second;
}

// Flows and asynchronous events are told apart by their id alone.
uint64_t ChromeWriter::unique_id(uint64_t own) const {
  return own + ((processes_started_ - 1) << 40U);
}

std::string ChromeWriter::timestamp(int64_t ns) const {
  std::string text;
  append_microseconds(text, ns + shift_ns_);
  return text;
}

// Imported traces.

void ChromeWriter::copy_event(const CopiedEvent& event) {
  if (!has_several_processes_ && !event.has_quoted_time) return add_event(event.json);
  const std::vector<json::Member> members = json::members(event.json);
  const auto has = [&members](std::string_view key, std::string_view value) {
    return std::ranges::any_of(members,
                               [&](auto& it) { return it.key == key && it.value == value; });
  };
  text_.clear();
  for (const auto& [key, value] : members) {
    text_.append(text_.empty() ? "{\"" : ",\"").append(key).append("\":");
    const std::optional<int64_t> id = key == "id" ? json::to_integer(value) : std::nullopt;
    if (key == "ts" && event.has_time) {
      append_microseconds(text_, event.start_ns + shift_ns_);
    } else if (key == "dur" && value.starts_with('"') && event.has_time) {
      append_microseconds(text_, event.duration_ns);
    } else if (key == "pid") {
      text_ += unique_pid(std::string(value));
    } else if (id) {
      append_integer(text_, unique_id(static_cast<uint64_t>(*id)));
    } else if (key == "args" && has("ph", R"("M")") && has("name", R"("process_name")")) {
      // In the viewers, every rank's process is "python".
      const std::string name = json::to_text(json::member(value, "name")) + ", " + current_->title;
      text_ += R"({"name":)" + json_string(name) + '}';
    } else {
      text_ += value;
    }
  }
  add_event(text_ += '}');
}

// Recordings.

void ChromeWriter::open_span(std::string_view category, std::string_view name, ChromeTrack track,
                             int64_t start_ns, int64_t end_ns) {
  json::append_string(text_ = R"({"ph":"X","name":)", name);
  text_.append(R"(,"cat":")").append(category).append(R"(","pid":)").append(track.pid);
  append_integer(text_ += R"(,"tid":)", track.tid);
  append_microseconds(text_ += R"(,"ts":)", start_ns + shift_ns_);
  append_microseconds(text_ += R"(,"dur":)", end_ns - start_ns);
  text_ += R"(,"args":{)";
}

// For a payload that viewers do not show.
void ChromeWriter::open_metadata(int64_t start_ns) {
  text_ = fmt::format(R"({{"ph":"M","name":"opscope","pid":{},"ts":{},"args":{{)", written_.pid,
                      timestamp(start_ns));
}

void ChromeWriter::add_argument(std::string_view key, std::string_view text) {
  if (text.empty()) return;
  json::append_string(text_.append("\"").append(key).append("\":"), text);
  text_ += ',';
}

void ChromeWriter::close_event(PayloadType type, auto fields, uint64_t step, int64_t start_ns) {
  text_.append("\"").append(chrome::kPayloadKey).append("\":");
  PayloadWriter(text_, start_ns).put(chrome::list(type, step, fields, coverage_));
  add_event(text_ += "}}");
}

ChromeWriter::ChromeTrack ChromeWriter::own_track(uint64_t tid) {
  written_.tids.insert(tid);
  return {written_.pid, tid};
}

uint64_t ChromeWriter::tid_of(const Event& span) {
  if (span.kind != EventKind::kScope || span.self_ns != 0 || span.duration_ns() == 0) {
    return span.thread;
  }
  std::vector<int64_t>& ends = written_.asynchronous_ends_ns;
  size_t free = 0;
  while (free < ends.size() && ends[free] > span.start_ns) ++free;
  free = std::min(free, kMostAsynchronousTracks - 1);
  (free == ends.size() ? ends.emplace_back() : ends[free]) = span.end_ns;
  return kFirstAsynchronousTid + free;
}

// A run that is still going may have gained modules since the first reading.
std::string_view ChromeWriter::module_label(ContextIndex context) const {
  const std::vector<std::string>& labels = current_->module_labels;
  return context < labels.size() ? std::string_view(labels[context]) : "unknown";
}

void ChromeWriter::write_new_definitions() {
  const Process& process = *observed_;
  while (written_.names < process.names.size()) {
    chrome::NewDefinitions some;
    for (size_t bytes = 0; written_.names < process.names.size() && bytes < kNameBytesPerEvent;) {
      bytes += some.names.emplace_back(process.names[written_.names++]).size() + 3;
    }
    open_metadata();
    close_event(PayloadType::kDefinitions, std::move(some));
  }
  const auto rest = []<class Vector>(const Vector& all, size_t& written, size_t most = SIZE_MAX) {
    const auto some = std::span(all).subspan(written, std::min(most, all.size() - written));
    written += some.size();
    return Vector(some.begin(), some.end());
  };
  while (written_.functions < process.functions.size()) {
    open_metadata();
    close_event(PayloadType::kDefinitions,
                chrome::NewDefinitions{
                    .functions = rest(process.functions, written_.functions, kFunctionsPerEvent)});
  }
  while (written_.stacks < process.stacks.size()) {
    open_metadata();
    close_event(
        PayloadType::kDefinitions,
        chrome::NewDefinitions{.stacks = rest(process.stacks, written_.stacks, kStacksPerEvent)});
  }
  chrome::NewDefinitions others{.modules = rest(process.modules, written_.modules),
                                .contexts = rest(process.contexts, written_.contexts)};
  if (others.modules.empty() && others.contexts.empty()) return;
  open_metadata();
  close_event(PayloadType::kDefinitions, std::move(others));
}

void ChromeWriter::write_process() {
  write_new_definitions();
  Process process = *observed_;
  std::map<std::string, uint64_t> lost = process.lost.by_key();
  open_metadata();
  close_event(PayloadType::kProcess, chrome::process_fields(process, lost));
}

// Unless the reader still remembers it. Returns its serial, or zero if the event has none.
uint64_t ChromeWriter::write_signature_of(const Event& event) {
  if (event.signature == nullptr) return 0;
  const Signature& signature = *event.signature;
  WrittenSignature& slot = written_.signatures[signature.serial % chrome::kSignatureSlots];
  if (slot.serial != signature.serial) {
    slot = {signature.serial,
            signature.origin ? R"("origin":)" + json_string(describe_arguments(signature)) + ','
                             : input_dims(signature)};
    open_metadata();
    close_event(PayloadType::kSignature, signature);
  }
  return signature.serial;
}

void ChromeWriter::write_span(Event span) {
  uint64_t serial = write_signature_of(span);
  bool resumes = span.kind == EventKind::kModule && span.begin.resumes;
  Event::RecorderTime recorder = span.is_call() ? span.recorder : Event::RecorderTime();
  const std::string_view name = span.kind == EventKind::kModule  ? module_label(span.context)
                                : span.kind == EventKind::kPhase ? phase_name(span.id)
                                                                 : observed_->names[span.id];
  open_span(kChromeCategories.at(static_cast<size_t>(span.kind)), name, own_track(tid_of(span)),
            span.start_ns, span.end_ns);
  if (span.is_call()) add_argument("module", module_label(span.context));
  add_argument("source", name_or_empty(*observed_, span.source));
  if (serial != 0) text_ += written_.signatures[serial % chrome::kSignatureSlots].arguments;
  if (span.correlation != 0) text_ += fmt::format(R"("correlation":{},)", span.correlation);
  close_event(PayloadType::kSpan, chrome::span_fields(span, serial, resumes, recorder), span.step,
              span.start_ns);
}

void ChromeWriter::write_slice(Event slice) {
  uint64_t serial = write_signature_of(slice);
  std::string name(activity_word(slice.activity));
  if (slice.context != kOutside) name.append(": ").append(module_label(slice.context));
  open_span("attribution", name, own_track(kFirstSliceTid + slice.thread), slice.start_ns,
            slice.end_ns);
  close_event(PayloadType::kSlice, chrome::slice_fields(slice, serial), slice.step, slice.start_ns);
}

void ChromeWriter::write_step(Event step) {
  const char* prefix = step.step_info.complete ? "ProfilerStep#" : "part of step ";
  open_span("user_annotation", prefix + std::to_string(step.step),
            own_track(step.step_info.is_request ? kFirstRequestTid + step.thread : kStepTid),
            step.start_ns, step.end_ns);
  add_argument("kind", observed_->kinds[step.id]);
  close_event(PayloadType::kStep, chrome::step_fields(step), step.step, step.start_ns);
}

void ChromeWriter::write_collective(Event event) {
  if (event.collective.is_inferred) return;  // A reader infers it again.
  uint64_t serial = write_signature_of(event);
  open_metadata(event.start_ns);
  close_event(PayloadType::kCollective, chrome::collective_fields(event, serial), event.step,
              event.start_ns);
}

void ChromeWriter::write_out_of_memory(Event event) {
  open_metadata(event.start_ns);
  close_event(PayloadType::kOutOfMemory, chrome::out_of_memory_fields(event), event.step,
              event.start_ns);
}

void ChromeWriter::write_work(Event event) {
  uint64_t serial = write_signature_of(event);
  const Event::Work& work = event.work;
  const ChromeTrack stream{unique_pid(std::to_string(work.device)), work.stream};
  written_.streams.emplace(work.device, work.stream);
  open_span(kChromeCategories.at(static_cast<size_t>(event.kind)), observed_->names[event.id],
            stream, event.start_ns, event.end_ns);
  text_ += fmt::format(R"("device":{},"stream":{},"correlation":{},)", work.device, work.stream,
                       event.correlation);
  if (event.kind != EventKind::kKernel) text_ += fmt::format(R"("bytes":{},)", work.bytes);
  if (event.has_launch) add_argument("module", module_label(event.context));
  uint8_t kind = static_cast<uint8_t>(event.kind) - static_cast<uint8_t>(EventKind::kKernel);
  bool has_launch = event.has_launch;
  close_event(PayloadType::kWork, chrome::work_fields(event, kind, has_launch, serial), event.step,
              event.start_ns);
  if (!event.has_launch) return;
  // One flow for each, since a graph's launch has many.
  const uint64_t id = unique_id(++written_.flows);
  const auto write_flow = [&](std::string_view phase, ChromeTrack track, int64_t time_ns) {
    add_event(
        fmt::format(R"({{"ph":{},"name":"ac2g","cat":"ac2g","id":{},"pid":{},"tid":{},"ts":{}}})",
                    phase, id, track.pid, track.tid, timestamp(time_ns)));
  };
  write_flow(R"("s")", own_track(event.thread), work.launch_start_ns);
  write_flow(R"("f","bp":"e")", stream, event.start_ns);
}

void ChromeWriter::write_memory(Event change) {
  open_metadata(change.start_ns);
  close_event(PayloadType::kMemory, chrome::memory_fields(change), change.step, change.start_ns);
  if (!change.memory.reported) return;
  add_event(fmt::format(R"({{"ph":"C","name":"memory {}","pid":{},"ts":{},"args":{{"bytes":{}}}}})",
                        device_name(change.memory.device), written_.pid, timestamp(change.start_ns),
                        change.memory.live_bytes));
}

void ChromeWriter::write_inputs(Event call) {
  std::string shapes = call.inputs();
  open_metadata(call.start_ns);
  close_event(PayloadType::kInputs, chrome::inputs_fields(call, shapes), call.step, call.start_ns);
}

void ChromeWriter::write_root_call(Event call) {
  open_metadata(call.start_ns);
  close_event(PayloadType::kRootCall, chrome::root_call_fields(call), call.step, call.start_ns);
}

// Or the usage of the CPU that came with one.
void ChromeWriter::write_sample(Event event) {
  open_metadata(event.start_ns);
  if (event.kind == EventKind::kSample) {
    close_event(PayloadType::kSample, chrome::sample_fields(event), event.step, event.start_ns);
  } else {
    close_event(PayloadType::kCpuUsage, chrome::cpu_usage_fields(event), event.step,
                event.start_ns);
  }
}

void ChromeWriter::add_to_compilation(const Event& event) {
  const auto text = [this](NameIndex name) { return std::string(name_or_empty(*observed_, name)); };
  if (!compilation_) {
    const Event::Compile& first = event.compile;
    compilation_ = {text(first.function), text(first.reason), text(first.error), {}, {},
                    event.thread,         event.step};
  }
  const std::string& name = observed_->names[event.id];
  if (event.kind == EventKind::kGraphBreak) {
    compilation_->graph_breaks.push_back(name);
  } else {
    compilation_->phases.push_back({name, event.compile.depth, event.start_ns, event.end_ns});
  }
}

// Its first phase has the payload of them all.
void ChromeWriter::write_compilation() {
  if (!compilation_) return;
  const chrome::ExportedCompilation& whole = *compilation_;
  for (const chrome::ExportedPhase& phase : whole.phases) {
    open_span("compile", phase.name, own_track(whole.thread), phase.start_ns, phase.end_ns);
    add_argument("function", whole.function);
    if (&phase == whole.phases.data()) {
      add_argument("reason", whole.reason);
      add_argument("error", whole.error);
      close_event(PayloadType::kCompilation, whole, whole.step, phase.start_ns);
    } else {
      close_event(PayloadType::kDefinitions, chrome::NewDefinitions(), whole.step, phase.start_ns);
    }
  }
  compilation_.reset();
}

void ChromeWriter::write_track_names() {
  const auto name = [this](std::string_view what, ChromeTrack track, const std::string& text) {
    add_event(fmt::format(R"({{"ph":"M","name":"{}_name","pid":{},"tid":{},"args":{{"name":{}}}}})",
                          what, track.pid, track.tid, json_string(text)));
  };
  const auto thread = [this](uint64_t tid) {
    return thread_name(*observed_, static_cast<uint32_t>(tid));
  };
  name("process", {written_.pid, 0}, current_->title);
  for (const uint64_t tid : written_.tids) {
    name("thread", {written_.pid, tid},
         tid >= kFirstRequestTid        ? "steps of " + thread(tid - kFirstRequestTid)
         : tid >= kFirstSliceTid        ? thread(tid - kFirstSliceTid) + ", by module"
         : tid >= kFirstAsynchronousTid ? "asynchronous"
         : tid == kStepTid              ? "steps"
                                        : thread(tid));
  }
  for (const auto& [device, stream] : written_.streams) {
    const ChromeTrack track{unique_pid(std::to_string(device)), stream};
    name("process", track, fmt::format("device {} of {}", device, current_->title));
    name("thread", track, fmt::format("stream {}", stream));
  }
}

void ChromeWriter::begin_process(const Process& process) {
  if (expected_.empty()) return;
  const ChromeProcess& next = expected_.front();
  expected_ = expected_.subspan(1);
  if (next.is_imported) return;
  start_process(next);
  observed_ = &process;
  if (process.rank) add_member("distributedInfo", fmt::format(R"({{"rank": {}}})", *process.rank));
  written_.pid = unique_pid(std::to_string(process.pid));
  write_process();
}

void ChromeWriter::on_events(std::span<const Event> events) {
  if (observed_ == nullptr) return;
  write_new_definitions();
  for (const Event& event : events) {
    const bool continues_compilation =
        event.kind == EventKind::kGraphBreak ||
        (event.kind == EventKind::kCompile && event.compile.depth != 0);
    if (!continues_compilation) write_compilation();
    coverage_ = event.coverage;
    if (event.is_span()) {
      write_span(event);
    } else if (event.is_work()) {
      write_work(event);
    } else if (event.kind == EventKind::kSlice) {
      write_slice(event);
    } else if (event.kind == EventKind::kStep) {
      write_step(event);
    } else if (event.kind == EventKind::kMemory) {
      write_memory(event);
    } else if (event.kind == EventKind::kInputs) {
      write_inputs(event);
    } else if (event.kind == EventKind::kRootCall) {
      write_root_call(event);
    } else if (event.kind == EventKind::kSample || event.kind == EventKind::kCpuUsage) {
      write_sample(event);
    } else if (event.kind == EventKind::kCollective) {
      write_collective(event);
    } else if (event.kind == EventKind::kOutOfMemory) {
      write_out_of_memory(event);
    } else {
      add_to_compilation(event);
    }
  }
}

void ChromeWriter::end_process(const Process& /*process*/) {
  if (observed_ == nullptr) return;
  write_compilation();
  write_process();
  write_track_names();
  observed_ = nullptr;
}

}  // namespace opscope::exporter
