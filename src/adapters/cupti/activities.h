// Switches CUPTI's kinds of records on and off, and chooses the calls that it records.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "adapters/cupti/library.h"

namespace opscope::cupti {

/// The functions of the runtime or of the driver, by CUPTI's numbers.
struct ApiCalls {
  ApiCalls(const CuptiLibrary& library, Domain domain);

  ActivityKind kind;
  Result (*enable_call)(uint32_t callback, uint8_t on);  // Null in the first releases of CUDA 12.
  std::map<uint32_t, std::string> recorded;              // Those that launch work or may block.
  std::vector<uint32_t> others;
};

class Activities {
 public:
  explicit Activities(const CuptiLibrary& library)
      : library_(library), apis_{{{library, Domain::kRuntime}, {library, Domain::kDriver}}} {}

  /// Null for a call that is not recorded.
  [[nodiscard]] const std::string* name_of(const ApiActivity& call) const;
  [[nodiscard]] bool is_enabled() const { return is_enabled_; }

  /// Throws std::runtime_error if CUPTI refuses.
  void enable();
  /// A CUDA graph that was captured while the runtime's and the driver's kinds were on reports no
  /// more kernels once they have been off. With `keeps_graphs` they stay on, with every call off.
  void disable(bool keeps_graphs);
  /// From now on CUPTI reports every call. False if it did so already.
  bool stop_choosing_calls();

 private:
  [[nodiscard]] bool chooses(const ApiCalls& api) const {
    return chooses_calls_ && api.enable_call != nullptr;
  }

  const CuptiLibrary& library_;
  std::array<ApiCalls, 2> apis_;
  bool is_enabled_ = false;
  bool chooses_calls_ = true;
};

}  // namespace opscope::cupti
