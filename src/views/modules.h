// Which module took the time, forward and backward?
#pragma once

#include "views/covered_time.h"
#include "views/module_times.h"
#include "views/view.h"

namespace opscope::views {

inline constexpr std::string_view kOutsideLabel = "(outside any module)";

/// A module, summed over the processes that have one of its name and type.
struct ModuleNode {
  std::string segment;  // For a root, its name.
  std::string type;
  uint64_t order = 0;
  ModuleTimes times = {};  // With its children.
  int64_t self_ns = 0;
  bool shared = false;
  bool compiled = false;
  std::vector<ModuleNode> children = {};
};

class ModulesView : public View {
 public:
  explicit ModulesView(const Query& query) : fold_(query.fold) {}

  void begin_process(const events::Process& process) override;
  void on_span(const events::Span& span) override { own_.add(span); }
  void on_slice(const events::Slice& slice) override;
  void end_process(const events::Process& process) override;
  void finish(const Totals& totals, Report& report) override;

  /// The roots' time and the time outside them: what shares are shares of.
  [[nodiscard]] int64_t total_ns() const;

 private:
  bool fold_;
  std::vector<ModuleNode> roots_;
  ModuleTimes outside_;
  // Of the current process.
  OwnTimes own_;
  CoveredTime in_modules_;
  CoveredTime in_modules_or_backward_;
};

}  // namespace opscope::views
