#include "export/folded.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "io/unicode.h"
#include "model/string_pool.h"

namespace opscope::exporter {
namespace {

/// The distinct stacks, as a tree.
class StackTree {
 public:
  static constexpr uint32_t kRoot = 0;

  uint32_t child(uint32_t parent, std::string_view frame) {
    const uint32_t name = frames_.intern(frame);
    const auto [found, is_new] =
        children_.try_emplace(uint64_t{parent} << 32U | name, static_cast<uint32_t>(nodes_.size()));
    if (is_new) nodes_.push_back({parent, name});
    return found->second;
  }

  void charge(uint32_t stack, int64_t ns) { nodes_[stack].self_ns += ns; }

  void write(io::OutputFile& out) const {
    std::vector<std::string> frames;
    for (const std::string& frame : frames_.strings()) {
      std::ranges::replace(frames.emplace_back(frame.empty() ? "(unnamed)" : io::printable(frame)),
                           ';', ',');
    }
    std::vector<std::string_view> line;
    for (uint32_t stack = 1; stack < nodes_.size(); ++stack) {
      if (nodes_[stack].self_ns <= 0) continue;
      line.clear();
      for (uint32_t at = stack; at != kRoot; at = nodes_[at].parent) {
        line.emplace_back(frames[nodes_[at].name]);
      }
      out.write(fmt::format("{} {}\n", fmt::join(line.rbegin(), line.rend(), ";"),
                            nodes_[stack].self_ns));
    }
  }

 private:
  struct StackNode {
    uint32_t parent = kRoot;
    uint32_t name = 0;
    int64_t self_ns = 0;
  };

  StringPool frames_;
  std::vector<StackNode> nodes_ = {{}};
  std::unordered_map<uint64_t, uint32_t> children_;  // By parent and name.
};

class FoldedExporter : public TimelineExporter {
 public:
  explicit FoldedExporter(io::OutputFile& out) : TimelineExporter(out.folder()), out_(out) {}

  void finish() override { tree_.write(out_); }

 private:
  void begin_timeline(int64_t /*first_ns*/) override { threads_.clear(); }

  void write(const Event& event, std::string_view name, std::string_view /*details*/) override {
    if (event.is_span()) add_span(event, name);
    if (event.is_work()) add_work(event, name);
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

  void add_span(const Event& span, std::string_view name) {
    std::vector<OpenFrame>& open = threads_.try_emplace(span.thread, 1).first->second;
    while (open.size() > 1 && open.back().end_ns <= span.start_ns) open.pop_back();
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
  StackTree tree_;
  std::map<uint32_t, std::vector<OpenFrame>> threads_;  // Each starts with a frame that never ends.
};

}  // namespace

std::unique_ptr<TimelineExporter> make_folded_exporter(io::OutputFile& out) {
  return std::make_unique<FoldedExporter>(out);
}

}  // namespace opscope::exporter
