#include "replay/comparison.h"

namespace opscope::replay {
namespace {

/// Relative, then absolute.
std::pair<double, double> tolerances(at::ScalarType dtype) {
  switch (c10::toRealValueType(dtype)) {
    case at::kHalf:
      return {1e-3, 1e-5};
    case at::kBFloat16:
      return {1.6e-2, 1e-5};
    case at::kFloat:
      return {1.3e-6, 1e-5};
    case at::kDouble:
      return {1e-7, 1e-7};
    default:
      return {0, 0};
  }
}

std::string difference(const at::Tensor& replayed, const at::Tensor& eager, bool exactly) {
  if (!is_plain(eager) || replayed.sizes() != eager.sizes() || replayed.dtype() != eager.dtype() ||
      replayed.device() != eager.device()) {
    return "has another type";
  }
  if (replayed.equal(eager)) return {};
  const auto [relative, absolute] = exactly ? std::pair(0.0, 0.0) : tolerances(eager.scalar_type());
  const int64_t count =
      replayed.isclose(eager, relative, absolute, true).logical_not().sum().item<int64_t>();
  return count == 0 ? "" : c10::str("differs in ", count, " of ", eager.numel(), " elements");
}

}  // namespace

std::string compare_with_eager(const Tensors& replayed, const std::optional<Tensors>& eager,
                               const UndoLog& replayed_state, bool exactly) {
  const at::NoGradGuard no_grad;
  if (!eager) return "the result has another structure, or other values beside its tensors";
  for (size_t i = 0; i < replayed.size(); ++i) {
    const std::string how = difference(replayed[i], eager->at(i), exactly);
    if (!how.empty()) return c10::str("output ", i, " ", how);
  }
  for (const UndoLog::Saved& saved : replayed_state.tensors()) {
    const std::string how = difference(saved.contents, saved.tensor, exactly);
    if (!how.empty()) return "a tensor that it changes in place " + how;
  }
  for (const UndoLog::SavedGenerator& saved : replayed_state.generators()) {
    if (!saved.state.equal(random_state(saved.device))) return "it draws other random numbers";
  }
  return {};
}

}  // namespace opscope::replay
