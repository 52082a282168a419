#include "export/chrome_recorded.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "io/json.h"

namespace opscope::exporter {
namespace {

// Threads keep their own numbers. What would not nest among their spans gets a track apart.
constexpr uint64_t kChromeStepTrack = 1'000'000'000;
constexpr uint64_t kChromeAsynchronousTracks = 1'000'000'001;
constexpr uint64_t kChromeSliceTracks = 1'100'000'000;
constexpr size_t kMostAsynchronousTracks = 64;
constexpr size_t kNameBytesPerEvent = size_t{1} << 20U;

std::string chrome_string(std::string_view text) {
  std::string json;
  json::append_string(json, text);
  return json;
}

/// Kineto's "Input Dims".
std::string chrome_sizes(const Signature& signature) {
  std::vector<std::string> all;
  for (const Argument& argument : signature.arguments) {
    std::vector<std::string> own;
    for (const TensorType& tensor : argument.tensors) {
      own.push_back(fmt::format("[{}]", fmt::join(tensor.sizes, ",")));
    }
    const bool is_tensor = argument.kind == Argument::Kind::kTensor && !own.empty();
    all.push_back(is_tensor ? own.front() : fmt::format("[{}]", fmt::join(own, ",")));
  }
  return fmt::format("[{}]", fmt::join(all, ","));
}

}  // namespace

void RecordedChromeWriter::open_span(std::string_view category, std::string_view name, Track track,
                                     int64_t start_ns, int64_t end_ns) {
  define();
  text_ = R"({"ph":"X","name":)";
  json::append_string(text_, name);
  fmt::format_to(std::back_inserter(text_),
                 R"(,"cat":"{}","pid":{},"tid":{},"ts":{},"dur":{},"args":{{)", category, track.pid,
                 track.tid, document_.time(start_ns), ChromeDocument::duration(end_ns - start_ns));
}

void RecordedChromeWriter::add_text(std::string_view key, std::string_view text) {
  if (text.empty()) return;
  ((text_ += '"') += key) += "\":";
  json::append_string(text_, text);
  text_ += ',';
}

void RecordedChromeWriter::close(Statement statement, uint64_t step, int64_t start_ns) {
  text_ += R"("opscope":)";
  append_statement(text_, std::move(statement), step, start_ns);
  document_.add_event(text_ += "}}");
}

void RecordedChromeWriter::state(Statement statement, uint64_t step, int64_t start_ns) {
  text_ = fmt::format(R"({{"ph":"M","name":"opscope","pid":{},"ts":{},"args":{{)", written_.pid,
                      document_.time(start_ns));
  close(std::move(statement), step, start_ns);
}

// States what the process has gained since the last call.
void RecordedChromeWriter::define() {
  const Process& process = *process_;
  while (written_.names < process.names.size()) {
    kineto::Definitions some;
    for (size_t bytes = 0; written_.names < process.names.size() && bytes < kNameBytesPerEvent;) {
      bytes += some.names.emplace_back(process.names[written_.names++]).size() + 3;
    }
    state(std::move(some));
  }
  if (written_.modules == process.modules.size() && written_.contexts == process.contexts.size()) {
    return;
  }
  const auto rest = []<class Vector>(const Vector& all, size_t& written) {
    return Vector(all.begin() + static_cast<ptrdiff_t>(std::exchange(written, all.size())),
                  all.end());
  };
  state(kineto::Definitions{.modules = rest(process.modules, written_.modules),
                            .contexts = rest(process.contexts, written_.contexts)});
}

void RecordedChromeWriter::describe() {
  define();
  state(kineto::Description{*process_, process_->lost.by_key()});
}

RecordedChromeWriter::Track RecordedChromeWriter::own_track(uint64_t tid) {
  written_.tracks.insert(tid);
  return {written_.pid, tid};
}

uint64_t RecordedChromeWriter::track_of(const opscope::Event& span) {
  if (span.kind != opscope::EventKind::kScope || span.self_ns != 0 || span.duration_ns() == 0) {
    return span.thread;
  }
  std::vector<int64_t>& ends = written_.asynchronous_ends_ns;
  size_t free = 0;
  while (free < ends.size() && ends[free] > span.start_ns) ++free;
  free = std::min(free, kMostAsynchronousTracks - 1);
  (free == ends.size() ? ends.emplace_back() : ends[free]) = span.end_ns;
  return kChromeAsynchronousTracks + free;
}

// A run that is still going may have gained modules since the first reading.
std::string_view RecordedChromeWriter::module_label(ContextIndex context) const {
  const std::vector<std::string>& labels = processes_.front().modules;
  return context < labels.size() ? std::string_view(labels[context]) : "unknown";
}

uint64_t RecordedChromeWriter::step_at(int64_t time_ns) const {
  const auto& steps = processes_.front().steps;
  const auto after = std::upper_bound(steps.begin(), steps.end(), std::pair(time_ns, UINT64_MAX));
  return after == steps.begin() ? 0 : std::prev(after)->second;
}

void RecordedChromeWriter::begin_process(const Process& process) {
  process_ = processes_.empty() || processes_.front().is_imported ? nullptr : &process;
  names = &process.names;
  if (process_ == nullptr) return;
  document_.begin_process(processes_.front());
  if (process.rank)
    document_.add_member("distributedInfo", fmt::format(R"({{"rank": {}}})", *process.rank));
  written_ = {};
  written_.pid = document_.pid(std::to_string(process.pid));
  describe();
}

void RecordedChromeWriter::add_signature(const Signature& signature) {
  uint64_t& slot = written_.signatures[signature.serial % written_.signatures.size()];
  if (std::exchange(slot, signature.serial) != signature.serial) state(signature);
}

void RecordedChromeWriter::on_span(const opscope::Event& span) {
  if (process_ == nullptr) return;
  constexpr std::array kCategories = {"cpu_op", "cpu_op", "user_annotation",
                                      "module", "phase",  "cuda_runtime"};
  if (span.signature != nullptr) add_signature(*span.signature);
  const std::string_view name =
      span.kind == opscope::EventKind::kModule  ? module_label(span.context)
      : span.kind == opscope::EventKind::kPhase ? phase_name(span.id)
                                                : process_->names[span.id];
  open_span(kCategories.at(static_cast<size_t>(span.kind)), name, own_track(track_of(span)),
            span.start_ns, span.end_ns);
  if (span.is_call()) add_text("module", module_label(span.context));
  if (span.source != 0) add_text("source", process_->names[span.source]);
  if (span.signature != nullptr) text_ += R"("Input Dims":)" + chrome_sizes(*span.signature) + ",";
  if (span.correlation != 0) text_ += fmt::format(R"("correlation":{},)", span.correlation);
  close(kineto::SignedSpan{span, span.signature != nullptr ? span.signature->serial : 0},
        step_at(span.start_ns), span.start_ns);
}

void RecordedChromeWriter::on_slice(const opscope::Event& slice) {
  if (process_ == nullptr) return;
  std::string name(activity_word(slice.activity));
  if (slice.context != kOutside) (name += ": ") += module_label(slice.context);
  open_span("attribution", name, own_track(kChromeSliceTracks + slice.thread), slice.start_ns,
            slice.end_ns);
  close(kineto::StatedSlice{slice}, step_at(slice.start_ns), slice.start_ns);
}

void RecordedChromeWriter::on_step(const opscope::Event& step) {
  if (process_ == nullptr) return;
  ++written_.steps;
  open_span(
      "user_annotation",
      (step.step_info.complete ? "ProfilerStep#" : "part of step ") + std::to_string(step.step),
      own_track(kChromeStepTrack), step.start_ns, step.end_ns);
  close(kineto::StatedStep{step}, step.step, step.start_ns);
}

// One arrow for each, since a graph's launch has many.
void RecordedChromeWriter::write_flow(const opscope::Event& work, Track track) {
  if (!work.has_launch) return;
  const uint64_t id = document_.id(++written_.flows);
  const auto write = [&](std::string_view phase, Track on, int64_t time_ns) {
    document_.add_event(
        fmt::format(R"({{"ph":{},"name":"ac2g","cat":"ac2g","id":{},"pid":{},"tid":{},"ts":{}}})",
                    phase, id, on.pid, on.tid, document_.time(time_ns)));
  };
  write(R"("s")", own_track(work.thread), work.work.launch_start_ns);
  write(R"("f","bp":"e")", track, work.start_ns);
}

void RecordedChromeWriter::on_work(const opscope::Event& work) {
  if (process_ == nullptr) return;
  constexpr std::array kCategories = {"kernel", "gpu_memcpy", "gpu_memset"};
  const Track track{document_.pid(std::to_string(work.work.device)), work.work.stream};
  written_.streams.emplace(work.work.device, work.work.stream);
  open_span(kCategories.at(static_cast<size_t>(work.kind) -
                           static_cast<size_t>(opscope::EventKind::kKernel)),
            process_->names[work.id], track, work.start_ns, work.end_ns);
  text_ += fmt::format(R"("device":{},"stream":{},"correlation":{},)", work.work.device,
                       work.work.stream, work.correlation);
  if (work.kind != opscope::EventKind::kKernel)
    text_ += fmt::format(R"("bytes":{},)", work.work.bytes);
  if (work.has_launch) add_text("module", module_label(work.context));
  close(kineto::StatedWork{work}, work.has_launch ? work.step : step_at(work.start_ns),
        work.start_ns);
  write_flow(work, track);
}

void RecordedChromeWriter::on_memory(const opscope::Event& change) {
  if (process_ == nullptr) return;
  define();
  state(kineto::StatedMemory{change}, step_at(change.start_ns), change.start_ns);
  if (!change.memory.reported) return;
  document_.add_event(fmt::format(
      R"({{"ph":"C","name":"memory {}","pid":{},"ts":{},"args":{{"bytes":{}}}}})",
      change.memory.device == kCpu ? "cpu" : fmt::format("device {}", change.memory.device),
      written_.pid, document_.time(change.start_ns), change.memory.live_bytes));
}

void RecordedChromeWriter::on_compilation(const kineto::Compilation& compilation) {
  if (process_ == nullptr || compilation.phases.empty()) return;
  for (const kineto::CompilePhase& phase : compilation.phases) {
    open_span("compile", phase.name, own_track(compilation.thread), phase.start_ns, phase.end_ns);
    add_text("function", compilation.function);
    if (&phase == compilation.phases.data()) {
      add_text("reason", compilation.reason);
      add_text("error", compilation.error);
      close(compilation, compilation.step, phase.start_ns);
    } else {
      close(kineto::Definitions(), compilation.step, phase.start_ns);  // Says nothing.
    }
  }
}

void RecordedChromeWriter::on_inputs(const opscope::Event& call) {
  const std::string& shapes = call.inputs();
  const ContextIndex root = call.context;
  if (process_ == nullptr) return;
  define();
  const auto& steps = processes_.front().steps;
  state(kineto::Inputs{root, shapes},
        written_.steps < steps.size() ? steps[written_.steps].second : 0);
}

void RecordedChromeWriter::name_tracks() {
  const auto name = [this](std::string_view what, Track track, const std::string& text) {
    document_.add_event(
        fmt::format(R"({{"ph":"M","name":"{}_name","pid":{},"tid":{},"args":{{"name":{}}}}})", what,
                    track.pid, track.tid, chrome_string(text)));
  };
  const auto thread = [this](uint64_t index) {
    const auto found = process_->thread_names.find(static_cast<uint32_t>(index));
    return found != process_->thread_names.end() ? found->second : fmt::format("thread {}", index);
  };
  const std::string& label = processes_.front().label;
  name("process", {written_.pid, 0}, label);
  for (const uint64_t tid : written_.tracks) {
    name("thread", {written_.pid, tid},
         tid >= kChromeSliceTracks          ? thread(tid - kChromeSliceTracks) + ", by module"
         : tid >= kChromeAsynchronousTracks ? "asynchronous"
         : tid == kChromeStepTrack          ? "steps"
                                            : thread(tid));
  }
  for (const auto& [device, stream] : written_.streams) {
    const Track track{document_.pid(std::to_string(device)), stream};
    name("process", track, fmt::format("device {} of {}", device, label));
    name("thread", track, fmt::format("stream {}", stream));
  }
}

void RecordedChromeWriter::end_process(const Process& /*process*/) {
  if (process_ != nullptr) {
    describe();
    name_tracks();
  }
  if (!processes_.empty()) processes_ = processes_.subspan(1);
}

}  // namespace opscope::exporter
