// Where did each thread's Python spend its time, and was it running?
#pragma once

#include "analysis/analysis.h"
#include "analysis/function_times.h"

namespace opscope::analysis {

/// A tree's roots are groups of threads, with their processes' role for a source.
enum class CallType : uint8_t { kThreads, kFunction, kLibraryFunction, kModule, kPhase, kOperator };

struct CallNode {
  size_t parent = kNoNode;
  CallType type = CallType::kThreads;
  std::string name = {};
  std::string source = {};
  // With what it called.
  std::array<int64_t, kThreadStatusNames.size()> status_ns = {};
  uint64_t samples = 0;
  bool has_own_functions = false;  // The user's.
  std::map<uint32_t, int64_t> self_ns_by_line = {};

  [[nodiscard]] int64_t ns(ThreadStatus status) const {
    return status_ns.at(static_cast<size_t>(status));
  }
  [[nodiscard]] int64_t total_ns() const { return status_ns[0] + status_ns[1] + status_ns[2]; }
  [[nodiscard]] int64_t self_ns() const;
  void serialize(auto& archive) {
    archive(parent, type, name, source, status_ns, samples, has_own_functions, self_ns_by_line);
  }
};

class CallTree {
 public:
  /// Parents come before their children.
  [[nodiscard]] const std::vector<CallNode>& nodes() const { return nodes_; }
  /// In preorder. The groups of threads that did the job's work come first, and otherwise the
  /// largest do.
  [[nodiscard]] std::vector<size_t> sorted() const;

  size_t child(size_t parent, CallType type, const std::string& name,
               const std::string& source = {});
  void add(size_t node, uint32_t line, ThreadStatus status, SampledTime time);

  void merge(CallTree&& later);
  void serialize(auto& archive) { archive(nodes_); }

 private:
  std::vector<CallNode> nodes_;
  std::map<std::tuple<size_t, std::string, std::string>, size_t> children_;
};

struct PythonStats {
  CallTree functions;
  CallTree flame_graph;  // With the modules and operators under the functions that called them.
  uint64_t unread_samples = 0;
  uint64_t shortened_samples = 0;

  void merge(PythonStats&& later);
  void serialize(auto& archive) {
    archive(functions, flame_graph, unread_samples, shortened_samples);
  }
};

std::unique_ptr<Analysis> make_analysis(PythonStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
