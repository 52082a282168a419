// Backward has nodes and no calls of modules. For a timeline, this makes a span for each module
// from the unbroken run of the nodes that belong to it.
#pragma once

#include <algorithm>
#include <map>
#include <span>

#include "model/process.h"

namespace opscope::analysis {

class BackwardModules {
 public:
  /// Takes every span. Calls `take(span)` for the modules that have ended, innermost first.
  void add(const Process& process, const Event& span, auto take) {
    // Nodes inside a node belong to a checkpoint's own pass, which lies within the outer one.
    const bool is_node = span.kind == EventKind::kNode && span.outermost == 0;
    if (!is_node) {
      const bool ends_pass =
          span.kind == EventKind::kPhase && span.id == static_cast<uint32_t>(Phase::kBackward);
      if (ends_pass) end_all(take);
      return;
    }
    path_.clear();
    for (ContextIndex at = span.context; at != kOutside; at = process.contexts[at].caller)
      path_.push_back(at);
    std::ranges::reverse(path_);
    std::vector<Event>& open = open_[span.thread];
    const size_t common =
        std::ranges::mismatch(open, path_, {}, &Event::context).in1 - open.begin();
    end_below(open, open.empty() || open.front().step == span.step ? common : 0, take);
    for (const ContextIndex context : std::span(path_).subspan(open.size()))
      open.push_back(module_around(span, process, context));
    for (Event& module : open) module.end_ns = span.end_ns;
  }

  void end_all(auto take) {
    for (auto& entry : open_) end_below(entry.second, 0, take);
  }

 private:
  static Event module_around(const Event& node, const Process& process, ContextIndex context) {
    return {.kind = EventKind::kModule,
            .direction = Direction::kBackward,
            .activity = node.activity,
            .id = process.contexts[context].module,
            .thread = node.thread,
            .context = context,
            .start_ns = node.start_ns,
            .step = node.step,
            .begin = {}};
  }

  static void end_below(std::vector<Event>& open, size_t depth, auto take) {
    for (; open.size() > depth; open.pop_back()) take(open.back());
  }

  std::map<uint32_t, std::vector<Event>> open_;  // By thread, outermost first.
  std::vector<ContextIndex> path_;
};

}  // namespace opscope::analysis
