// The operators and nodes that each module ran itself, for every module at once.
#pragma once

#include <map>
#include <tuple>
#include <unordered_map>

#include "views/view.h"

namespace opscope::render {

class ModuleOperators : public views::View {
 public:
  void on_span(const Event& span) override;
  void on_work(const Event& work) override;
  void end_process(const Process& process) override;
  void finish(const views::Totals& totals, views::Report& report) override;

 private:
  struct Sums {
    uint64_t calls = 0;
    int64_t self_ns = 0;
    int64_t device_ns = 0;  // Of what it launched itself.
  };

  Sums& sums_of(ContextIndex context, NameIndex name) {
    return by_context_and_name_[uint64_t{context} << 32U | name];
  }

  std::unordered_map<uint64_t, Sums> by_context_and_name_;  // Of the current process.
  std::map<std::tuple<std::string, std::string, std::string>, Sums> by_root_path_and_name_;
};

}  // namespace opscope::render
