// opscope for LibTorch programs. Read what a Session records with `opscope report FOLDER`.
//
//   torch::Tensor Net::forward(torch::Tensor x) {
//     OPSCOPE_MODULE(*this);
//     return opscope::call(output, opscope::call(hidden, x).relu());
//   }
//
//   opscope::Session session({.output = "trace"});
//   for (auto& batch : *loader) {
//     train(batch);
//     session.step();
//   }
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace torch::nn {
class Module;
}

namespace opscope {

/// The options of `opscope run`, spelled as they are there.
struct Options {
  std::filesystem::path output = {};  // By default a new folder, whose name is printed.
  std::string level = "ops";
  std::string steps = ":";
  uint64_t every = 1;
  std::string keep = "2G";
  bool force = false;
  bool memory = false;
  std::string budget = {};  // A percentage, such as "1". By default there is none.
};

/// Records every thread from construction to stop() or destruction.
class Session {
 public:
  /// Throws std::invalid_argument for a wrong option, and std::system_error for an unusable folder.
  explicit Session(const Options& options = {});
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { stop(); }

  /// Ends a step of this many samples. Until it is first called, each root module's call ends one.
  void step(uint64_t samples = 0) const;
  /// The same, with a name for its kind of work, such as "eval".
  void step(uint64_t samples, std::string_view kind) const;
  void stop() const;
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  uint64_t id_ = 0;
};

/// Names the code that runs while it lives.
class Scope {
 public:
  explicit Scope(std::string_view name);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();
};

/// Charges the code that runs while it lives, and that code's backward, to a module. Reports name
/// the module as named_modules() does.
class ModuleSpan {
 public:
  explicit ModuleSpan(const torch::nn::Module& module);
  ModuleSpan(const ModuleSpan&) = delete;
  ModuleSpan& operator=(const ModuleSpan&) = delete;
  ~ModuleSpan();

 private:
  const torch::nn::Module* module_;
  const torch::nn::Module* caller_;
};

/// `module->forward(arguments...)` inside a span, for modules whose forward you cannot edit.
template <class Holder, class... Arguments>
decltype(auto) call(Holder&& module, Arguments&&... arguments) {
  const ModuleSpan span(*module);
  return module->forward(std::forward<Arguments>(arguments)...);
}

}  // namespace opscope

/// Opens a ModuleSpan until the end of the block.
#define OPSCOPE_MODULE(module) const ::opscope::ModuleSpan opscope_module_span(module)
