#include "query/chrome_export.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "export/chrome.h"
#include "import/kineto/json_reader.h"
#include "model/name_resolver.h"
#include "query/read.h"
#include "query/report.h"

namespace opscope::query {
namespace {

using exporter::ChromeProcess;
using kineto::Category;
using kineto::ParsedEvent;

/// Where a process is, and what the steps that were asked for cover of it.
struct ProcessExtent {
  std::string file;
  int64_t start_ns = INT64_MAX;
  int64_t end_ns = INT64_MIN;
  std::vector<uint64_t> correlations;  // Of an imported trace that is cut. Sorted.
};

/// The first reading. Modules get their names, and steps their extent, only at a process's end.
class ChromeSurvey : public EventHandler<ChromeSurvey> {
 public:
  ChromeSurvey(bool is_cut, const HostOffsets& hosts) : is_cut_(is_cut), hosts_(hosts) {}

  void begin_process(const Process& process) override {
    current_ = {};
    wants_correlations_ = is_cut_ && process.is_imported;
  }

  void on_span(const Event& span) { cover(span.start_ns, span.start_ns + 1); }
  void on_step(const Event& step) { cover(step.start_ns, step.end_ns); }
  void on_work(const Event& work) {
    if (wants_correlations_) current_.correlations.push_back(work.correlation);
  }

  void end_process(const Process& process) override {
    processes.push_back(
        {process.title(), process.is_imported, hosts_.unix_offset_ns(process), process.window()});
    if (!process.is_imported)
      processes.back().module_labels = NameResolver(process).module_labels();
    current_.file = process.file;
    std::ranges::sort(current_.correlations);
    extents.push_back(std::move(current_));
  }

  std::vector<ChromeProcess> processes;
  std::vector<ProcessExtent> extents;  // Of each of those.

 private:
  void cover(int64_t start_ns, int64_t end_ns) {
    current_.start_ns = std::min(current_.start_ns, start_ns);
    current_.end_ns = std::max(current_.end_ns, end_ns);
  }

  bool is_cut_;
  const HostOffsets& hosts_;
  bool wants_correlations_ = false;
  ProcessExtent current_;
};

/// Passes the events of one file's imported processes on to the writer.
class EventCopier : public kineto::JsonHandler {
 public:
  /// With `extents`, one for each process, only the events inside them are copied.
  EventCopier(std::span<const ChromeProcess> processes, const ProcessExtent* extents,
              exporter::ChromeWriter& writer)
      : processes_(processes), extents_(extents), writer_(writer) {}

  void on_event(const ParsedEvent& parsed, std::string_view json) override {
    if (!start_process() || parsed.category == Category::kPayload || !is_wanted(parsed)) return;
    writer_.copy_event({json, parsed.has_time, parsed.has_quoted_time, parsed.event.start_ns,
                        parsed.event.duration_ns});
  }

  void on_member(std::string_view key, std::string_view json) override {
    has_started_ ? writer_.add_member(key, json) : void(early_members_.emplace_back(key, json));
  }

  void discard() override { early_members_.clear(); }

  void end_process(const kineto::FaultLog& /*faults*/, const std::string& /*error*/) override {
    start_process();
    early_members_.clear();
    open_begins_.clear();
    has_started_ = false;
    ++current_;
  }

 private:
  /// False if the current process is not to be copied.
  bool start_process() {
    if (current_ >= processes_.size() || !processes_[current_].is_imported) return false;
    if (std::exchange(has_started_, true)) return true;
    writer_.start_process(processes_[current_]);
    for (const auto& [key, json] : early_members_) writer_.add_member(key, json);
    return true;
  }

  /// Calls go with the step that they begin in, and work with its launch.
  [[nodiscard]] bool is_inside(const ParsedEvent& parsed) const {
    const ProcessExtent& extent = extents_[current_];
    const kineto::CompactEvent& event = parsed.event;
    const Category category = parsed.category;
    if (!parsed.has_time || category == Category::kThreadName ||
        category == Category::kProcessName || category == Category::kMetadata) {
      return true;
    }
    if ((is_work(category) || category == Category::kLaunchFlow) && event.id != 0) {
      return std::ranges::binary_search(extent.correlations, event.id);
    }
    const bool may_start_earlier = is_frame(category) || category == Category::kOther;
    return event.start_ns < extent.end_ns &&
           (may_start_earlier ? event.end_ns() : event.start_ns) >= extent.start_ns;
  }

  bool is_wanted(const ParsedEvent& parsed) {
    if (extents_ == nullptr) return true;
    if (!parsed.only_begins && parsed.category != Category::kEnd) return is_inside(parsed);
    std::vector<bool>& open = open_begins_[{parsed.pid, parsed.tid}];
    if (parsed.only_begins) return open.emplace_back(is_inside(parsed));
    if (open.empty()) return false;
    const bool was_wanted = open.back();
    open.pop_back();
    return was_wanted;
  }

  std::span<const ChromeProcess> processes_;
  const ProcessExtent* extents_;
  exporter::ChromeWriter& writer_;
  size_t current_ = 0;
  bool has_started_ = false;
  std::vector<std::pair<std::string, std::string>> early_members_;
  std::map<std::pair<int64_t, int64_t>, std::vector<bool>>
      open_begins_;  // Whether each was copied.
};

}  // namespace

views::Report write_chrome_json(std::span<const std::filesystem::path> traces, StepFilter steps,
                                io::OutputFile& out, const HostOffsets& hosts) {
  const bool is_cut = steps != StepFilter();
  ChromeSurvey survey(is_cut, hosts);
  views::Report report = run_observer(traces, steps, survey);
  exporter::ChromeWriter writer(out, survey.processes);
  for (size_t first = 0, end = 0; first < survey.extents.size(); first = end) {
    const std::string& file = survey.extents[first].file;
    while (end < survey.extents.size() && survey.extents[end].file == file) ++end;
    const auto own = std::span(survey.processes).subspan(first, end - first);
    if (std::ranges::any_of(own, &ChromeProcess::is_imported)) {
      EventCopier copier(own, is_cut ? &survey.extents[first] : nullptr, writer);
      kineto::JsonReader(file, {.keeps_json = true}).read(copier);
    }
    if (!std::ranges::all_of(own, &ChromeProcess::is_imported)) {
      writer.expect(own);
      read_file(file, {steps}, writer);
    }
  }
  writer.finish();
  return report;
}

}  // namespace opscope::query
