#include "replay/comparison.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/rand.h>
#include <c10/util/ScopeExit.h>

#include "replay/fallback_reason.h"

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

enum class Tolerance : uint8_t {
  kNone,
  kOfEach,
  kOfLargest,  // For sums, whose terms may cancel, and on some devices come in any order.
};

std::string difference(const at::Tensor& replayed, const at::Tensor& eager, Tolerance tolerance) {
  if (!is_plain(eager) || replayed.sizes() != eager.sizes() || replayed.dtype() != eager.dtype() ||
      replayed.device() != eager.device()) {
    return "has another type";
  }
  if (replayed.equal(eager)) return {};
  auto [relative, absolute] =
      tolerance == Tolerance::kNone ? std::pair(0.0, 0.0) : tolerances(eager.scalar_type());
  if (tolerance == Tolerance::kOfLargest) {
    absolute = 16 * relative * eager.abs().nan_to_num(0, 0, 0).max().item<double>();
  }
  const int64_t count =
      replayed.isclose(eager, relative, absolute, true).logical_not().sum().item<int64_t>();
  return count == 0 ? "" : c10::str("differs in ", count, " of ", eager.numel(), " elements");
}

/// Unequal numbers, since a softmax's gradient for equal ones is zero whatever else is wrong. They
/// are the same each time, and not from the program's generator.
at::Tensor grad_output_for(const at::Tensor& output, size_t position) {
  const at::Tensor numbers =
      at::rand(output.sizes(), at::detail::createCPUGenerator(position),
               at::dtype(output.is_complex() ? at::kComplexFloat : at::kFloat));
  return output.detach().clone().copy_(numbers.add(0.5));
}

using InputGradients = std::map<size_t, at::Tensor>;

InputGradients run_backward(const Tensors& outputs, const std::vector<size_t>& used,
                            const CallBoundary& boundary) {
  const BackwardModes modes(outputs);
  const auto undo = c10::make_scope_exit([&] { modes.restore_rng_state(); });
  InputGradients inputs;
  std::unordered_map<const AutogradNode*, Tensors> inner;
  const auto slots_of = [&](const AutogradNode& node) -> Tensors& {
    return inner.try_emplace(&node, node.num_inputs()).first->second;
  };
  const auto send = [&](const torch::autograd::Edge& edge, const at::Tensor& gradient) {
    if (!edge.is_valid() || !gradient.defined()) return;
    const std::optional<size_t> input = boundary.input_at(edge);
    at::Tensor& sum = input ? inputs[*input] : slots_of(*edge.function)[edge.input_nr];
    sum = sum.defined() ? sum.add(gradient) : gradient;
  };
  Edges roots;
  for (const size_t i : used)
    send(roots.emplace_back(edge_of(outputs[i])), grad_output_for(outputs[i], i));
  for (AutogradNode* node : boundary.backward_order(roots)) {
    const Tensors gradients = call_node(*node, std::move(slots_of(*node)));
    for (size_t i = 0; i < gradients.size(); ++i) send(node->next_edge(i), gradients[i]);
  }
  return inputs;
}

}  // namespace

std::string compare_with_eager(const Tensors& replayed, const std::optional<Tensors>& eager,
                               const UndoLog& replayed_state, bool exactly) {
  const at::NoGradGuard no_grad;
  const Tolerance tolerance = exactly ? Tolerance::kNone : Tolerance::kOfEach;
  if (!eager) return "the result has another structure, or other values beside its tensors";
  for (size_t i = 0; i < replayed.size(); ++i) {
    const std::string how = difference(replayed[i], eager->at(i), tolerance);
    if (!how.empty()) return c10::str("output ", i, " ", how);
  }
  for (const UndoLog::Saved& saved : replayed_state.tensors()) {
    const std::string how = difference(saved.contents, saved.tensor, tolerance);
    if (!how.empty()) return "a tensor that it changes in place " + how;
  }
  for (const UndoLog::SavedGenerator& saved : replayed_state.generators()) {
    if (!saved.state.equal(random_state(saved.device))) return "it draws other random numbers";
  }
  return {};
}

std::string compare_gradients(const Tensors& replayed, const Tensors& eager,
                              const CallBoundary& boundary,
                              const std::vector<std::string>& input_names) {
  std::vector<std::vector<size_t>> choices(1);
  for (size_t i = 0; i < eager.size(); ++i) {
    if (replayed[i].requires_grad() != eager[i].requires_grad()) {
      return c10::str("output ", i, " differs in requires_grad");
    }
    if (!edge_of(eager[i]).is_valid()) continue;
    choices[0].push_back(i);
    choices.push_back({i});
  }
  if (choices.size() <= 2) choices.erase(choices.begin());
  for (const std::vector<size_t>& used : choices) {
    InputGradients expected;
    try {
      expected = run_backward(eager, used, boundary);
    } catch (const FallbackReason& why) {
      return why.reason;
    } catch (const std::exception&) {
      continue;  // The program will hear of it if it asks for this backward.
    }
    const std::string from = used.size() == 1 ? c10::str(" from output ", used[0]) : "";
    InputGradients found;
    try {
      found = run_backward(replayed, used, boundary);
    } catch (const std::exception& error) {
      return "its backward" + from + " fails with \"" + summary_of(error) + "\"";
    }
    for (size_t i = 0; i < input_names.size(); ++i) {
      std::string how = found.contains(i) != expected.contains(i) ? "is None in one of them" : "";
      if (found.contains(i) && how.empty())
        how = difference(found[i], expected[i], Tolerance::kOfLargest);
      if (!how.empty()) return c10::str("the gradient of ", input_names[i], from, " ", how);
    }
  }
  return {};
}

}  // namespace opscope::replay
