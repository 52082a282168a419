#include "export/columns.h"

#include <utility>

namespace opscope::exporter {
namespace {

constexpr size_t kBatchRows = size_t{1} << 16U;

class ColumnFiller : public TimelineSink {
 public:
  explicit ColumnFiller(const std::function<void(const EventBatch&)>& take) : take_(take) {}

  void begin(const Timeline& timeline) override {
    timeline_ = &timeline;
    thread_names_.clear();
    ++process_;
  }

  void add(const Event& event, std::string_view name) override {
    if (batch_.rows == kBatchRows) hand_over();
    fill(event, name);
    ++batch_.rows;
  }

  void finish() {
    if (timeline_ == nullptr) {  // The columns come from a row, so make one up and drop it.
      const Process none;
      const Timeline empty(none, 0);
      begin(empty);
      fill({}, "");
    }
    hand_over();
  }

 private:
  void fill(const Event& event, std::string_view name) {
    constexpr std::array kDirections = {"forward", "backward", "recompute"};
    const Process& process = timeline_->process();
    const ModuleNode* module = timeline_->module(event.context);
    const bool is_memory = event.kind == EventKind::kMemory;
    const bool has_caller = event.is_span() || event.has_launch;
    const auto since_1970 = [&](int64_t ns) {
      return static_cast<uint64_t>(ns) + static_cast<uint64_t>(process.unix_offset_ns);
    };
    next_ = 0;
    number("process", true, process_);
    number("pid", true, process.pid);
    number("rank", process.rank.has_value(), process.rank.value_or(0));
    text("role", true, process.role);
    text("kind", true, event.kind_name());
    text("name", true, name);
    number("step", event.has_step, event.step);
    number("start_ns", true, since_1970(event.start_ns));
    number("duration_ns", true, event.duration_ns);
    number("self_ns", event.is_call(), event.self_ns);
    const bool has_thread = has_caller || event.kind == EventKind::kCompile;
    text("thread", has_thread, has_thread ? thread_name(event.thread) : std::string_view());
    text("root", module != nullptr, module != nullptr ? module->root : std::string_view());
    text("module", module != nullptr, timeline_->module_path(event.context));
    text("module_type", module != nullptr, module != nullptr ? module->type : std::string_view());
    text("direction", has_caller, kDirections.at(static_cast<size_t>(event.direction)));
    text("activity", has_caller || is_memory, activity_word(event.activity));
    text("operator", event.outermost != 0, timeline_->text(event.outermost));
    text("source", event.source != 0, timeline_->text(event.source));
    text("details", !event.details.empty(), event.details);
    number("flops", event.flops != 0, event.flops);
    number("depth", event.kind == EventKind::kCompile, event.id);
    number("device", event.is_work() || is_memory, event.device);
    number("stream", event.is_work(), event.stream);
    number("correlation", event.correlation != 0, event.correlation);
    number("launch_ns", event.has_launch, since_1970(event.launch_ns));
    number("bytes", is_memory || event.bytes != 0, event.bytes);
    number("live_bytes", is_memory, event.live_bytes);
  }

  std::string_view thread_name(uint32_t thread) {
    const auto [found, is_new] = thread_names_.try_emplace(thread);
    if (is_new) found->second = timeline_->thread_name(thread);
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

  void number(std::string_view name, bool is_present, auto value) {
    next_column(name, false, is_present).numbers[batch_.rows] = static_cast<int64_t>(value);
  }

  void text(std::string_view name, bool is_present, std::string_view value) {
    EventColumn& column = next_column(name, true, is_present);
    column.codes[batch_.rows] = is_present ? column.dictionary.id(value) : 0;
  }

  void hand_over() {
    take_(batch_);
    batch_.rows = 0;
    for (EventColumn& column : batch_.columns) {
      column.present.assign(column.present.size(), 0);
      column.dictionary = {};
    }
  }

  const std::function<void(const EventBatch&)>& take_;
  EventBatch batch_;
  size_t next_ = 0;  // The column to fill.
  int64_t process_ = -1;
  const Timeline* timeline_ = nullptr;
  std::map<uint32_t, std::string> thread_names_;
};

}  // namespace

views::Report stream_columns(const TimelineSource& source,
                             const std::function<void(const EventBatch&)>& take) {
  ColumnFiller filler(take);
  views::Report report = stream_timeline(source, filler);
  filler.finish();
  return report;
}

}  // namespace opscope::exporter
