// What a replay must put back before the call may run again eagerly.
#pragma once

#include <ATen/core/Generator.h>

#include "replay/values.h"

namespace opscope::replay {

/// The state of a device's default generator.
at::Tensor random_state(at::Device device);

class UndoLog {
 public:
  struct Saved {
    at::Tensor tensor;
    at::Tensor contents;
  };
  struct SavedGenerator {
    at::Device device;
    at::Tensor state;
  };

  /// Call before the tensor is written.
  void save(const at::Tensor& tensor);
  /// Call before a draw. Only the first call for a device does anything.
  void save_generator(at::Device device);
  /// Call before an effect that is not saved.
  void mark_incomplete() { is_complete_ = false; }
  [[nodiscard]] bool is_complete() const { return is_complete_; }

  /// Puts everything back, without a change to any tensor's version.
  void roll_back() const;
  /// Logs of the same state as it is now: the generators and the tensors that are in the memory of
  /// `inputs`, then the other tensors, for which the graph could not rule that out.
  [[nodiscard]] std::pair<UndoLog, UndoLog> current(const Tensors& inputs) const;

  [[nodiscard]] const std::vector<Saved>& tensors() const { return tensors_; }
  [[nodiscard]] const std::vector<SavedGenerator>& generators() const { return generators_; }

 private:
  std::vector<Saved> tensors_;
  std::vector<SavedGenerator> generators_;
  bool is_complete_ = true;
};

}  // namespace opscope::replay
