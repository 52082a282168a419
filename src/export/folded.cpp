#include "export/folded.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "export/stack_tree.h"
#include "model/python_stacks.h"

namespace opscope::exporter {
namespace {

/// The times of spans are exact. Samples say which Python was around them: they divide each stack's
/// time, and add that in no span.
class FoldedExporter : public TimelineExporter {
 public:
  explicit FoldedExporter(io::OutputFile& out) : TimelineExporter(out.folder()), out_(out) {}

  void finish() override {
    if (samples_.empty()) return tree_.write_folded(out_);
    const std::vector<StackTree::Node>& nodes = tree_.nodes();
    std::vector<PythonTimes> callers(nodes.size());  // By the samples in each stack's callees too.
    for (const auto& [stack, times] : samples_) {
      for (uint32_t at = stack; at != StackTree::kRoot; at = nodes[at].parent) {
        for (const auto& [python, ns] : times) callers[at][{python.first, StackTree::kRoot}] += ns;
      }
    }
    StackTree lines;
    for (uint32_t stack = 0; stack < nodes.size(); ++stack) {
      uint32_t sampled = stack;
      while (sampled != StackTree::kRoot && callers[sampled].empty())
        sampled = nodes[sampled].parent;
      const auto own = samples_.find(stack);
      add_lines(stack, own != samples_.end() ? own->second : callers[sampled], lines);
    }
    lines.write_folded(out_);
  }

 private:
  /// By the Python frames above a stack's modules and those below them, which are in `python_`.
  using PythonTimes = std::map<std::pair<uint32_t, uint32_t>, int64_t>;

  void add_lines(uint32_t stack, PythonTimes times, StackTree& lines) const {
    if (times.empty()) times[{}] = 1;
    __int128_t sampled_ns = 0;
    for (const auto& entry : times) sampled_ns += entry.second;
    const __int128_t all_ns = stack == StackTree::kRoot ? sampled_ns : tree_.nodes()[stack].self_ns;
    uint32_t caller = stack;  // Of the operators at its end.
    while (operators_.contains(caller)) caller = tree_.nodes()[caller].parent;
    __int128_t so_far_ns = 0;
    for (int64_t given_ns = 0; const auto& [python, ns] : times) {
      uint32_t line = lines.append(StackTree::kRoot, python_, python.first);
      line = lines.append(lines.append(line, tree_, caller), python_, python.second);
      const auto until_ns = static_cast<int64_t>((so_far_ns += ns) * all_ns / sampled_ns);
      lines.charge(lines.append(line, tree_, stack, caller),
                   until_ns - std::exchange(given_ns, until_ns));
    }
  }

  void begin_timeline(int64_t /*first_ns*/) override { threads_.clear(); }

  void write(const Event& event, std::string_view name, std::string_view /*details*/) override {
    if (event.is_span()) add_span(event, name);
    if (event.is_work()) add_work(event, name);
    if (event.kind == EventKind::kSample) add_sample(event);
  }

  struct OpenFrame {
    uint32_t stack = StackTree::kRoot;
    ContextIndex context = kOutside;
    int64_t end_ns = INT64_MAX;
  };

  /// Adds the modules from `known` down to `context`, or all of them if it is not among those.
  uint32_t with_modules(uint32_t stack, ContextIndex known, ContextIndex context) {
    std::vector<ContextIndex> chain;
    for (; context != known && context != kOutside; context = process().contexts[context].caller) {
      chain.push_back(context);
    }
    std::string_view last;
    for (auto at = chain.rbegin(); at != chain.rend(); ++at) {
      const std::string_view label = names().module_label(*at);
      if (label != std::exchange(last, label)) stack = tree_.child(stack, label);
    }
    return stack;
  }

  std::vector<OpenFrame>& frames_around(const Event& event) {
    std::vector<OpenFrame>& open = threads_.try_emplace(event.thread, 1).first->second;
    while (open.size() > 1 && open.back().end_ns <= event.start_ns) open.pop_back();
    return open;
  }

  void add_sample(const Event& event) {
    const uint32_t stack = frames_around(event).back().stack;
    const Event::Sample& sample = event.sample;
    const bool only_waits = stack == StackTree::kRoot && !sample.is_main_thread &&
                            sample.status == ThreadStatus::kBlocked;
    if (only_waits || sample.ns == 0) return;
    const auto stack_of = [this](const std::vector<StackIndex>& frames) {
      uint32_t python = StackTree::kRoot;
      for (const StackIndex frame : frames) {
        python = python_.child(python, function_label(function_of(process(), frame)));
      }
      return python;
    };
    const auto [outer, inner] = split_at_torch(process(), event.id);
    samples_[stack][{stack_of(outer), stack_of(inner)}] += sample.ns;
  }

  void add_span(const Event& span, std::string_view name) {
    std::vector<OpenFrame>& open = frames_around(span);
    // An asynchronous range is not the thread's time.
    const bool is_idle_scope = span.kind == EventKind::kScope && span.self_ns == 0;
    if (is_idle_scope && span.end_ns > open.back().end_ns) return;
    // What it outlasts gives it the time that they share.
    int64_t taken_until_ns = span.start_ns;
    for (; open.back().end_ns < span.end_ns; open.pop_back()) {
      tree_.charge(open.back().stack, taken_until_ns - open.back().end_ns);
      taken_until_ns = open.back().end_ns;
    }
    const OpenFrame outer = open.back();
    tree_.charge(outer.stack, taken_until_ns - span.end_ns);
    uint32_t stack = outer.stack;
    // A node runs outside its module's span, and a wrapper has the name of what it wraps.
    if (span.kind == EventKind::kNode) stack = with_modules(stack, outer.context, span.context);
    if (span.kind != EventKind::kModule || name != names().module_label(outer.context)) {
      stack = tree_.child(stack, name);
    }
    tree_.charge(stack, span.duration_ns());
    if (span.kind == EventKind::kOperator) operators_.insert(stack);
    const bool names_module = span.kind == EventKind::kNode || span.kind == EventKind::kModule;
    open.push_back({stack, names_module ? span.context : outer.context, span.end_ns});
  }

  void add_work(const Event& event, std::string_view name) {
    uint32_t stack = tree_.child(StackTree::kRoot, fmt::format("[device {}]", event.work.device));
    if (event.direction != Direction::kForward) stack = tree_.child(stack, "backward");
    stack = with_modules(stack, kOutside, event.context);
    if (event.outermost != 0) stack = tree_.child(stack, text(event.outermost));
    tree_.charge(tree_.child(stack, name), event.duration_ns());
  }

  io::OutputFile& out_;
  StackTree tree_;  // Of spans and device work.
  StackTree python_;
  std::unordered_set<uint32_t> operators_;              // The stacks that end in one.
  std::map<uint32_t, PythonTimes> samples_;             // By the stack that they lay in.
  std::map<uint32_t, std::vector<OpenFrame>> threads_;  // Each starts with a frame that never ends.
};

}  // namespace

std::unique_ptr<TimelineExporter> make_folded_exporter(io::OutputFile& out) {
  return std::make_unique<FoldedExporter>(out);
}

}  // namespace opscope::exporter
