// Traces a LibTorch function into a graph and replays it. Link opscope::trace.
//
//   opscope::Traced fast([&](const opscope::Tensors& in) { return opscope::Tensors{net(in[0])}; },
//                        {.name = "net", .module = net.get()});
//   fast({x});                 // Runs eagerly, and is traced.
//   fast({x})[0].backward();   // Replayed.
//   std::cout << fast.graph_for({x});
#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace torch::nn {
class Module;
}

namespace opscope {

using Tensors = std::vector<at::Tensor>;

/// Those of opscope.trace in Python.
struct TraceOptions {
  std::string name = "function";
  /// The module that the function runs, which must outlive it. Its tensors get their names, and a
  /// change of its mode or a replaced tensor or submodule brings a new trace.
  const torch::nn::Module* module = nullptr;
  bool enabled = true;
  bool optimize = true;
  bool time = false;
  int nderivs = 1;
  int profile_runs = 3;
  std::filesystem::path dump = {};
  bool check = false;            // A replay that differs from eager throws std::runtime_error.
  size_t cache_size = SIZE_MAX;  // By default, as many traces as fit in 256 MiB.
};

struct Fallback {
  std::string reason;
  uint64_t calls = 0;
};

/// Any thread may call it. A replay repeats the function's operators and nothing else: it does not
/// see what the function reads through data_ptr() or an accessor, or from other variables.
class Traced {
 public:
  /// Throws std::invalid_argument for a wrong option.
  explicit Traced(std::function<Tensors(const Tensors&)> function,
                  const TraceOptions& options = {});
  Traced(Traced&&) noexcept;
  Traced& operator=(Traced&&) noexcept;
  ~Traced();

  Tensors operator()(const Tensors& inputs) const;

  /// The text of the graph that such a call replays. If there has been none, this makes one. Throws
  /// std::runtime_error if it runs eagerly.
  [[nodiscard]] std::string graph_for(const Tensors& inputs) const;
  [[nodiscard]] uint64_t replays() const;
  [[nodiscard]] std::vector<Fallback> fallbacks() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace opscope
