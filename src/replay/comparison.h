// Compares a replay with the eager run of the same call, for check=True.
#pragma once

#include "replay/backward_order.h"

namespace opscope::replay {

struct Mismatch : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Says how they differ, or is empty. `replayed_state` is what the replay had changed, as it left
/// it; the same tensors and generators must now be as eager left them. Unless `exactly`, floats may
/// differ by as much as torch.testing.assert_close allows.
std::string compare_with_eager(const Tensors& replayed, const std::optional<Tensors>& eager,
                               const UndoLog& replayed_state, bool exactly);

/// The same for the inputs' gradients: from all outputs together, and from each alone. It runs no
/// hook, and leaves both histories as they were.
std::string compare_gradients(const Tensors& replayed, const Tensors& eager,
                              const CallBoundary& boundary,
                              const std::vector<std::string>& input_names);

}  // namespace opscope::replay
