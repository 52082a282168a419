#include "output/chrome.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <system_error>
#include <utility>

#include "events/module_tree.h"
#include "events/recording.h"
#include "output/json.h"
#include "views/overview.h"

namespace opscope::output {
namespace {

namespace fs = std::filesystem;
using events::SpanKind;

/// Modules get their names only once a process has been read, so a first pass collects them.
struct ModuleLabels : events::Observer {
  void end_process(const events::Process& process) override {
    const events::ModuleTree tree(process);
    std::vector<std::string>& labels = by_file[process.file];
    labels.emplace_back();
    for (events::ContextIndex context = 1; context < process.contexts.size(); ++context) {
      labels.push_back(to_json(tree.label(tree.node_of(context))));
    }
  }

  std::map<std::string, std::vector<std::string>> by_file;  // As JSON, by context.
};

class ChromeWriter : public events::Observer {
 public:
  ChromeWriter(std::ostream& out, ModuleLabels& labels) : out_(out), all_labels_(labels) {}

  void begin_process(const events::Process& process) override {
    out_ << std::exchange(separator_, ",\n")
         << fmt::format(R"({{"ph":"M","name":"process_name","pid":{},"args":{{"name":{}}}}})",
                        process.pid, to_json(views::describe(process)));
    pid_ = process.pid;
    labels_ = &all_labels_.by_file[process.file];
    names_.clear();
    for (const std::string& name : process.names) names_.push_back(to_json(name));
  }

  void on_span(const events::Span& span) override {
    constexpr std::array kCategories = {"cpu_op", "cpu_op", "user_annotation", "module", "phase"};
    constexpr std::array kPhases = {R"("backward")",   R"("optimizer")", R"("data wait")",
                                    R"("data fetch")", R"("gc")",        R"("compile")"};
    std::string_view name = R"("unknown")";
    if (span.is_call()) name = names_[span.id];
    if (span.kind == SpanKind::kPhase && span.id < kPhases.size()) name = kPhases.at(span.id);
    if (span.kind == SpanKind::kModule && span.context < labels_->size())
      name = (*labels_)[span.context];
    write(name, kCategories.at(static_cast<size_t>(span.kind)), span.thread, span.start_ns,
          span.end_ns);
  }

  void on_step(const events::Step& step) override {
    if (!step.complete) return;
    write(fmt::format(R"("step {}")", step.number), "step", 0, step.start_ns, step.end_ns);
  }

 private:
  void write(std::string_view json_name, std::string_view category, uint32_t thread,
             int64_t start_ns, int64_t end_ns) {
    const int64_t ns = end_ns - start_ns;
    out_
        << separator_
        << fmt::format(
               R"({{"ph":"X","cat":"{}","name":{},"pid":{},"tid":{},"ts":{}.{:03},"dur":{}.{:03}}})",
               category, json_name, pid_, thread, start_ns / 1000, start_ns % 1000, ns / 1000,
               ns % 1000);
  }

  std::ostream& out_;
  ModuleLabels& all_labels_;
  const std::vector<std::string>* labels_ = nullptr;
  std::vector<std::string> names_;  // As JSON.
  const char* separator_ = "\n";
  uint32_t pid_ = 0;
};

}  // namespace

void write_chrome_json(std::span<const fs::path> traces, const fs::path& target) {
  ModuleLabels labels;
  events::read_recording(traces, {}, labels);
  const fs::path partial = fmt::format("{}.{}.partial", target.string(), getpid());
  try {
    std::ofstream out(partial, std::ios::binary);
    out << R"({"displayTimeUnit":"ns","traceEvents":[)";
    ChromeWriter writer(out, labels);
    if (out) events::read_recording(traces, {}, writer);
    out << "\n]}\n";
    out.close();
    if (!out)
      throw std::system_error(errno, std::generic_category(), "cannot write " + target.string());
    fs::rename(partial, target);
  } catch (...) {
    unlink(partial.c_str());
    throw;
  }
}

}  // namespace opscope::output
