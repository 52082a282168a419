// Compares a replay with the eager run of the same call, for check=True.
#pragma once

#include "replay/undo_log.h"

namespace opscope::replay {

struct Mismatch : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Says how they differ, or is empty. `replayed_state` is what the replay had changed, as it left
/// it; the same tensors and generators must now be as eager left them. Unless `exactly`, floats may
/// differ by as much as torch.testing.assert_close allows.
std::string compare_with_eager(const Tensors& replayed, const std::optional<Tensors>& eager,
                               const UndoLog& replayed_state, bool exactly);

}  // namespace opscope::replay
