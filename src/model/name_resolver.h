// The text behind the indices in one process's events, as timelines show it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/module_tree.h"
#include "model/process.h"

namespace opscope {

class NameResolver {
 public:
  /// Modules get their names only once the process's events have all streamed.
  explicit NameResolver(const Process& process);

  [[nodiscard]] const Process& process() const { return process_; }
  /// Valid until the next call.
  std::string_view name(const Event& event);
  /// Null outside any module.
  [[nodiscard]] const ModuleNode* module(ContextIndex context) const;
  // These are empty outside any module.
  [[nodiscard]] std::string_view module_path(ContextIndex context) const { return paths_[context]; }
  [[nodiscard]] std::string_view module_label(ContextIndex context) const {
    return labels_[context];
  }
  [[nodiscard]] const std::vector<std::string>& module_labels() const { return labels_; }

 private:
  const Process& process_;
  ModuleTree tree_;
  // By context.
  std::vector<std::string> paths_;
  std::vector<std::string> labels_;
  std::string step_name_;
};

/// Of a kind up to kCompile, or kSample.
inline std::string_view kind_name(EventKind kind) {
  return kind == EventKind::kSample ? "sample" : kEventKindNames.at(static_cast<size_t>(kind));
}

/// Empty for zero.
inline std::string_view name_or_empty(const Process& process, NameIndex name) {
  return name == 0 ? std::string_view() : process.names[name];
}

std::string thread_name(const Process& process, uint32_t thread);

/// "cpu" or "device 0".
std::string device_name(int32_t device);

/// A call's arguments, as in "input=float32[8, 128], bias=None". For a generated kernel, the
/// operators and lines that it came from.
std::string describe_arguments(const Signature& signature);

/// Why the compilation ran and how it failed, for its first phase. Empty for any other event.
std::string describe_compilation(const Process& process, const Event& event);

}  // namespace opscope
