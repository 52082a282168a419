#include "graph/pipeline.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <system_error>

#include "graph/lint.h"
#include "graph/text.h"

namespace opscope::graph {
namespace {

/// Writes numbered files after those that the folder has, and never over one.
class Dumper {
 public:
  explicit Dumper(const std::filesystem::path& folder) : folder_(folder) {
    if (folder.empty()) return;
    std::filesystem::create_directories(folder);
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      const std::string name = entry.path().filename().string();
      uint32_t number = 0;
      std::from_chars(name.data(), name.data() + name.size(), number);
      number_ = std::max<uint64_t>(number_, number);
    }
  }

  void write(const Graph& graph, const std::string& stage) {
    if (folder_.empty()) return;
    std::string suffix = "-" + graph.name.substr(0, 100) + "-" + stage + ".txt";
    std::ranges::replace_if(
        suffix, [](char letter) { return letter != '-' && !is_name_character(letter); }, '_');
    std::filesystem::path path;
    FILE* file = nullptr;
    do {
      std::string number = std::to_string(++number_);
      number.insert(0, 4 - std::min<size_t>(number.size(), 4), '0');
      path = folder_ / (number + suffix);
      file = std::fopen(path.c_str(), "wx");
    } while (file == nullptr && errno == EEXIST);
    const std::string text = to_text(graph);
    const bool written = file != nullptr && std::fputs(text.c_str(), file) >= 0;
    if (file == nullptr || std::fclose(file) != 0 || !written) {
      throw std::filesystem::filesystem_error("cannot dump the graph", path,
                                              std::error_code(errno, std::generic_category()));
    }
  }

 private:
  const std::filesystem::path& folder_;
  uint64_t number_ = 0;
};

void run_pass(Graph& graph, const Pass& pass, const CompileCallbacks& callbacks,
              std::vector<std::string>& lines) {
  const CompilePhase phase(callbacks, pass.name);
  try {
    pass.run(graph);
    try {
      lint(graph);
    } catch (const GraphError& error) {
      throw GraphError("the pass " + pass.name + " broke the graph: " + error.what());
    }
  } catch (...) {
    lines.push_back(time_line("  " + pass.name, phase.elapsed_ms()) + " (failed)");
    throw;
  }
  lines.push_back(time_line("  " + pass.name, phase.elapsed_ms()));
}

}  // namespace

CompilePhase::CompilePhase(const CompileCallbacks& callbacks, const std::string& name)
    : callbacks_(callbacks) {
  if (callbacks_.begin) callbacks_.begin(this, name);
  start_ = std::chrono::steady_clock::now();
}

CompilePhase::~CompilePhase() {
  if (callbacks_.end) callbacks_.end(this);
}

double CompilePhase::elapsed_ms() const {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start_)
      .count();
}

std::string time_line(const std::string& what, double ms) {
  std::array<char, 32> buffer = {};
  char* end = std::to_chars(buffer.begin(), buffer.end(), ms, std::chars_format::fixed, 3).ptr;
  return what + " time: " + std::string(buffer.data(), end) + " ms";
}

void compile(Graph& graph, const std::vector<Pass>& passes, const CompileCallbacks& callbacks) {
  const CompilePhase whole(callbacks, "opscope.compile");
  if (callbacks.describe) callbacks.describe(graph.name, "");
  const std::string title = graph.name + " compiling";
  std::vector<std::string> lines;
  const auto print = [&] {
    if (!callbacks.print) return;
    callbacks.print(time_line(title, whole.elapsed_ms()));
    for (const std::string& line : lines) callbacks.print(line);
  };
  try {
    lint(graph);
    Dumper dumper(callbacks.dump);
    dumper.write(graph, "start");
    for (const Pass& pass : passes) {
      run_pass(graph, pass, callbacks, lines);
      dumper.write(graph, pass.name);
    }
    dumper.write(graph, "end");
  } catch (const std::exception& error) {
    if (callbacks.fail) callbacks.fail(error.what());
    print();
    throw;
  }
  print();
}

}  // namespace opscope::graph
