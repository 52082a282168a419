#include "export/chrome.h"

#include <algorithm>

#include "export/chrome_imported.h"
#include "export/chrome_recorded.h"
#include "export/handlers.h"
#include "import/trace_files.h"
#include "model/module_tree.h"
#include "query/read.h"
#include "query/report.h"

namespace opscope::exporter {
namespace {

/// Modules get their names, and a step its extent, only once a process has been read.
class ChromeSurvey : public Handlers {
 public:
  explicit ChromeSurvey(bool is_cut) : is_cut_(is_cut) {}

  void begin_process(const Process& process) override {
    current_ = {};
    current_.is_imported = process.is_imported;
  }

  void on_span(const opscope::Event& span) override { cover(span.start_ns, span.start_ns + 1); }

  void on_step(const opscope::Event& step) override {
    cover(step.start_ns, step.end_ns);
    if (!current_.is_imported) current_.steps.emplace_back(step.start_ns, step.step);
  }

  void on_work(const opscope::Event& work) override {
    if (is_cut_ && current_.is_imported) current_.correlations.push_back(work.correlation);
  }

  void end_process(const Process& process) override {
    current_.file = process.file;
    current_.label = process.title();
    current_.unix_offset_ns = process.unix_offset_ns;
    std::sort(current_.correlations.begin(), current_.correlations.end());
    if (!process.is_imported) {
      const ModuleTree tree(process);
      current_.modules.emplace_back();
      for (ContextIndex context = 1; context < process.contexts.size(); ++context) {
        current_.modules.push_back(tree.label(tree.node_of(context)));
      }
    }
    processes.push_back(std::move(current_));
  }

  std::vector<ChromeProcess> processes;

 private:
  void cover(int64_t start_ns, int64_t end_ns) {
    current_.start_ns = std::min(current_.start_ns, start_ns);
    current_.end_ns = std::max(current_.end_ns, end_ns);
  }

  bool is_cut_;
  ChromeProcess current_;
};

}  // namespace

views::Report write_chrome_json(std::span<const std::filesystem::path> traces, StepFilter steps,
                                io::OutputFile& out) {
  const bool is_cut = steps.first != 0 || steps.end != StepFilter().end;
  ChromeSurvey survey(is_cut);
  views::Report report = query::run_observer(traces, steps, survey);
  ChromeDocument document(out, survey.processes);
  for (std::span<const ChromeProcess> rest = survey.processes; !rest.empty();) {
    const std::span<const ChromeProcess> own(
        rest.begin(), std::find_if(rest.begin(), rest.end(),
                                   [&rest](auto& it) { return it.file != rest.front().file; }));
    const auto is_imported = [](const ChromeProcess& it) { return it.is_imported; };
    if (std::any_of(own.begin(), own.end(), is_imported)) copy_imported(own, is_cut, document);
    if (!std::all_of(own.begin(), own.end(), is_imported)) {
      RecordedChromeWriter writer(own, document);
      query::read_file(own.front().file, {steps}, writer);
    }
    rest = rest.subspan(own.size());
  }
  document.finish();
  return report;
}

}  // namespace opscope::exporter
