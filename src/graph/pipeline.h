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

/// Who is told of the work. Each may be left empty, and none of the functions may throw.
struct Reporting {
  std::filesystem::path dump = {};
  std::function<void(const std::string& line)> print = {};  // Is given the times.
  // For the recorder. Phases nest, and `key` is the same at the two ends of one.
  std::function<void(const void* key, const std::string& phase)> begin = {};
  std::function<void(const std::string& function, const std::string& reason)> describe = {};
  std::function<void(const std::string& error)> fail = {};
  std::function<void(const void* key)> end = {};
};

/// A phase of the work, for as long as it lives.
class Phase {
 public:
  Phase(const Reporting& reporting, const std::string& name);
  Phase(const Phase&) = delete;
  Phase& operator=(const Phase&) = delete;
  ~Phase();

  [[nodiscard]] double elapsed_ms() const;

 private:
  const Reporting& reporting_;
  std::chrono::steady_clock::time_point start_;
};

/// "<what> time: <x> ms"
std::string time_line(const std::string& what, double ms);

/// The times are printed even if a pass throws.
void compile(Graph& graph, const std::vector<Pass>& passes, const Reporting& reporting = {});

}  // namespace opscope::graph
