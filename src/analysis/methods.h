// For `opscope.print_modules`: how long did each method of each module of one model take?
#pragma once

#include "analysis/analysis.h"
#include "analysis/region.h"

namespace opscope::analysis {

struct MethodTimes {
  uint64_t calls = 0;
  int64_t total_ns = 0;

  void serialize(auto& archive) { archive(calls, total_ns); }
};

struct ModuleMethods {
  CodeRegion module;
  size_t depth = 0;
  bool is_leaf = false;
  bool compiled = false;
  /// Always has "forward", for its calls, and "backward", for autograd.
  std::map<std::string, MethodTimes> methods = {};

  void serialize(auto& archive) { archive(module, depth, is_leaf, compiled, methods); }
};

struct MethodStats {
  std::vector<ModuleMethods> modules;  // In preorder.
  int64_t total_ns = 0;

  /// The model's number means something in one process only.
  void merge(MethodStats&& later) { *this = std::move(later); }
  void serialize(auto& archive) { archive(modules, total_ns); }
};

std::unique_ptr<Analysis> make_analysis(MethodStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
