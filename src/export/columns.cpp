#include "export/columns.h"

#include <array>
#include <map>
#include <utility>

#include "model/python_stacks.h"

namespace opscope::exporter {
namespace {

constexpr size_t kBatchRows = size_t{1} << 16U;

class ColumnExporter : public TimelineExporter {
 public:
  ColumnExporter(std::filesystem::path scratch_folder, ColumnBatchSink sink)
      : TimelineExporter(std::move(scratch_folder)), sink_(std::move(sink)) {}

  void finish() override {
    if (batch_.columns.empty()) {  // The columns come from a row, so make one up and drop it.
      const Process none;
      fill(NameResolver(none), {}, "", "");
    }
    send_batch();
  }

 private:
  void begin_timeline(int64_t /*first_ns*/) override {
    thread_names_.clear();
    stacks_.clear();
  }

  void write(const Event& event, std::string_view name, std::string_view details) override {
    if (batch_.rows == kBatchRows) send_batch();
    if (event.kind == EventKind::kSample) {
      fill(names(), event, name, cached_stack(event.id).frames);
    } else {
      fill(names(), event, name, details);
    }
    ++batch_.rows;
  }

  void fill(const NameResolver& names, const Event& event, std::string_view name,
            std::string_view details) {
    constexpr std::array kDirections = {"forward", "backward", "recompute"};
    const Process& process = names.process();
    const ModuleNode* module = names.module(event.context);
    const Event::Work work = event.is_work() ? event.work : Event::Work();
    const bool is_memory = event.kind == EventKind::kMemory;
    const bool is_sample = event.kind == EventKind::kSample;
    const int64_t sampled_ns = is_sample ? event.sample.ns : 0;
    const bool has_caller = event.is_in_thread_order() || event.has_launch;
    const auto since_1970 = [&](int64_t ns) {
      return static_cast<uint64_t>(ns) + static_cast<uint64_t>(process.unix_offset_ns);
    };
    next_ = 0;
    add_number("process", true, process_number());
    add_number("pid", true, process.pid);
    add_number("rank", process.rank.has_value(), process.rank.value_or(0));
    add_text("role", true, process.role);
    add_text("kind", true, kind_name(event.kind));
    add_text("name", true, name);
    add_number("step", is_in_a_step(event), event.step);
    add_number("start_ns", true, since_1970(event.start_ns - sampled_ns));
    add_number("duration_ns", true, event.duration_ns() + sampled_ns);
    add_number("self_ns", event.is_call(), event.self_ns);
    const bool has_thread = has_caller || event.kind == EventKind::kCompile;
    add_text("thread", has_thread,
             has_thread ? cached_thread_name(process, event.thread) : std::string_view());
    add_text("root", module != nullptr, module != nullptr ? module->root : std::string_view());
    add_text("module", module != nullptr, names.module_path(event.context));
    add_text("module_type", module != nullptr,
             module != nullptr ? module->type : std::string_view());
    add_text("direction", has_caller, kDirections.at(static_cast<size_t>(event.direction)));
    add_text("activity", has_caller || is_memory, activity_word(event.activity));
    add_text("operator", event.outermost != 0, process.names[event.outermost]);
    add_text("source", event.source != 0 || is_sample,
             is_sample ? cached_stack(event.id).source : process.names[event.source]);
    add_text("details", !details.empty(), details);
    add_number("flops", event.flops != 0, event.flops);
    add_number("depth", event.kind == EventKind::kCompile, event.compile.depth);
    add_number("device", event.is_work() || is_memory,
               is_memory ? event.memory.device : int64_t{work.device});
    add_number("stream", event.is_work(), work.stream);
    add_number("correlation", event.correlation != 0, event.correlation);
    add_number("launch_ns", event.has_launch, since_1970(work.launch_start_ns));
    add_number("bytes", is_memory || work.bytes != 0, is_memory ? event.memory.bytes : work.bytes);
    add_number("live_bytes", is_memory, event.memory.live_bytes);
    add_text("status", is_sample,
             kThreadStatusNames.at(is_sample ? static_cast<size_t>(event.sample.status) : 0));
    add_number("samples", is_sample, event.sample.count);
  }

  struct StackText {
    std::string source;  // The user's innermost line.
    std::string frames;
  };

  const StackText& cached_stack(StackIndex stack) {
    constexpr size_t kMostStacks = 4096;
    if (stacks_.size() > kMostStacks && !stacks_.contains(stack)) stacks_.clear();
    const auto [found, is_new] = stacks_.try_emplace(stack);
    if (!is_new) return found->second;
    auto& [source, frames] = found->second;
    const StackIndex own = shown_frames(process(), stack).back();
    source = source_of(function_of(process(), own), process().stacks[own].line);
    for (const StackIndex frame : all_frames(process(), stack)) {
      frames.append(frames.empty() ? "" : ";")
          .append(frame_label(function_of(process(), frame), process().stacks[frame].line));
    }
    return found->second;
  }

  std::string_view cached_thread_name(const Process& process, uint32_t thread) {
    const auto [found, is_new] = thread_names_.try_emplace(thread);
    if (is_new) found->second = thread_name(process, thread);
    return found->second;
  }

  EventColumn& next_column(std::string_view name, bool is_text, bool is_present) {
    if (next_ == batch_.columns.size()) {
      EventColumn& added = batch_.columns.emplace_back(EventColumn{name, is_text});
      added.present.resize(kBatchRows / 8);
      added.codes.resize(is_text ? kBatchRows : 0);
      added.numbers.resize(is_text ? 0 : kBatchRows);
    }
    EventColumn& column = batch_.columns[next_++];
    column.present[batch_.rows / 8] |= (is_present ? 1U : 0U) << (batch_.rows % 8);
    return column;
  }

  void add_number(std::string_view name, bool is_present, auto value) {
    next_column(name, false, is_present).numbers[batch_.rows] = static_cast<int64_t>(value);
  }

  void add_text(std::string_view name, bool is_present, std::string_view value) {
    EventColumn& column = next_column(name, true, is_present);
    column.codes[batch_.rows] = is_present ? column.dictionary.intern(value) : 0;
  }

  void send_batch() {
    sink_(batch_);
    batch_.rows = 0;
    for (EventColumn& column : batch_.columns) {
      column.present.assign(column.present.size(), 0);
      column.dictionary = {};
    }
  }

  ColumnBatchSink sink_;
  ColumnBatch batch_;
  size_t next_ = 0;  // The column to fill.
  std::map<uint32_t, std::string> thread_names_;
  std::map<StackIndex, StackText> stacks_;
};

}  // namespace

std::unique_ptr<TimelineExporter> make_column_exporter(std::filesystem::path scratch_folder,
                                                       ColumnBatchSink sink) {
  return std::make_unique<ColumnExporter>(std::move(scratch_folder), std::move(sink));
}

}  // namespace opscope::exporter
