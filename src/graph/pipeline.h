// Runs passes over a graph: each is timed, linted and, on request, dumped.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "graph/ir.h"

namespace opscope::graph {

struct Pass {
  std::string name;
  std::function<void(Graph&)> run;
};

/// Where a compilation reports. Each may be left empty, and none of the functions may throw.
struct CompileCallbacks {
  std::filesystem::path dump = {};
  std::function<void(const std::string& line)> print = {};  // Is given the times.
  // For the recorder. Phases nest, and `key` is the same at the two ends of one.
  std::function<void(const void* key, const std::string& phase)> begin = {};
  std::function<void(const std::string& function, const std::string& reason)> describe = {};
  std::function<void(const std::string& error)> fail = {};
  std::function<void(const void* key)> end = {};
};

/// Reports a phase from its construction to its destruction.
class CompilePhase {
 public:
  CompilePhase(const CompileCallbacks& callbacks, const std::string& name);
  CompilePhase(const CompilePhase&) = delete;
  CompilePhase& operator=(const CompilePhase&) = delete;
  ~CompilePhase();

  [[nodiscard]] double elapsed_ms() const;

 private:
  const CompileCallbacks& callbacks_;
  std::chrono::steady_clock::time_point start_;
};

/// "<what> time: <x> ms"
std::string time_line(const std::string& what, double ms);

/// The times are printed even if a pass throws.
void compile(Graph& graph, const std::vector<Pass>& passes, const CompileCallbacks& callbacks = {});

}  // namespace opscope::graph
