// For `opscope.print_modules`: one model's tree, with a line for each method of each module.
#pragma once

#include "views/module_times.h"
#include "views/view.h"

namespace opscope::views {

class MethodsView : public View {
 public:
  /// Besides the modules' own methods, "forward" stands for their calls and "backward" for
  /// autograd. `model` is the recorder's number for it.
  MethodsView(uint64_t model, std::vector<std::string> methods)
      : model_(model), methods_(std::move(methods)) {}

  void on_span(const Event& span) override { own_.add_span(span); }
  void on_slice(const Event& slice) override { own_.add_slice(slice); }
  void end_process(const Process& process) override { process_ = process; }
  void finish(const Totals& totals, Report& report) override;

 private:
  uint64_t model_;
  std::vector<std::string> methods_;
  OwnTimes own_;
  Process process_;
};

}  // namespace opscope::views
