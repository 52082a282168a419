// Names the Python functions behind a stretch of time, such as a slow step's or a data loader's.
#pragma once

#include <map>
#include <span>
#include <tuple>
#include <unordered_map>

#include "model/process.h"

namespace opscope::analysis {

struct SampledTime {
  int64_t ns = 0;
  uint64_t samples = 0;

  static SampledTime of(const Event& event) { return {event.sample.ns, event.sample.count}; }
  SampledTime& operator+=(const SampledTime& other) {
    ns += other.ns;
    samples += other.samples;
    return *this;
  }
  void serialize(auto& archive) { archive(ns, samples); }
};

enum class FunctionType : uint8_t {
  kOwn,      // The user's.
  kHelper,   // One that several functions call, or a library's that a library has called.
  kLine,     // A line of the loop itself.
  kLibrary,  // Its source is the user's line that calls it.
  kTorch,    // The same.
  kImport,
  kUnknown,
};

struct FunctionName {
  std::string name;
  std::string source = {};
  FunctionType type = FunctionType::kOwn;

  auto operator<=>(const FunctionName& other) const {
    return std::tie(name, source) <=> std::tie(other.name, other.source);
  }
  bool operator==(const FunctionName& other) const { return (*this <=> other) == 0; }
  void serialize(auto& archive) { archive(name, source, type); }
};

/// From the call that the loop makes, inwards. It is never empty.
using CallChain = std::vector<FunctionName>;

struct FunctionTime {
  CallChain chain;
  SampledTime time;

  /// The innermost that is no helper.
  [[nodiscard]] const FunctionName& subject() const;
  /// "decode (data.py:12), called from load".
  [[nodiscard]] std::string describe() const;
};

struct FunctionTimes {
  std::map<CallChain, SampledTime> chains;

  [[nodiscard]] SampledTime total() const;
  /// Divides the time among functions, the largest first. A function stands for all that it calls,
  /// unless one of those has half of its time. If these are the times of a whole program, its
  /// `main` is divided in any case.
  [[nodiscard]] std::vector<FunctionTime> largest(bool is_whole_program = false) const;

  FunctionTimes& operator+=(const FunctionTimes& other);
  void serialize(auto& archive) { archive(chains); }
};

/// For one process. The loop is what calls modules, backward, optimizers and DataLoaders. It is
/// behind everything, and so explains nothing.
class FunctionNamer {
 public:
  explicit FunctionNamer(const Process& process) : process_(process) {}

  const CallChain& chain_of(StackIndex stack);
  /// What the innermost module has called. Empty unless that is a function of the user's.
  CallChain chain_in_module(StackIndex stack);

 private:
  void find_loop_and_helpers();
  [[nodiscard]] CallChain make_chain(StackIndex stack) const;
  [[nodiscard]] CallChain own_functions(std::span<const StackIndex> frames) const;
  [[nodiscard]] CallChain library_functions(std::span<const StackIndex> frames,
                                            const std::string& line) const;
  [[nodiscard]] std::optional<FunctionName> import_in(std::span<const StackIndex> frames) const;

  const Process& process_;
  std::vector<bool> is_loop_;    // By frame.
  std::vector<bool> is_helper_;  // By function.
  std::unordered_map<StackIndex, CallChain> chains_;
};

}  // namespace opscope::analysis
