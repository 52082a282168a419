// The tracer's way through the dispatcher. tracer_nodes.cpp turns what it sees into nodes.
#include "replay/tracer.h"

#include <ATen/SavedTensorHooks.h>
#include <ATen/SequenceNumber.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/graph_task.h>
#include <torch/library.h>

#include "replay/operator_call.h"
#include "replay/undo_log.h"

namespace opscope::replay {
namespace {

constexpr c10::DispatchKey kTracingKey = c10::DispatchKey::DeferredInit;

thread_local Tracer* t_tracer = nullptr;

auto raised(int& depth) {
  ++depth;
  return c10::make_scope_exit([&depth] { --depth; });
}

c10::ArrayRef<c10::IValue> arguments_on(const torch::jit::Stack& stack,
                                        const c10::OperatorHandle& op) {
  return torch::jit::last(stack, op.schema().arguments().size());
}

torch::jit::Stack results_on(const torch::jit::Stack& stack, const c10::OperatorHandle& op) {
  torch::jit::Stack results = torch::jit::last(stack, op.schema().returns().size()).vec();
  spread_results(results);
  return results;
}

}  // namespace

Tracer::Activation::Activation(Tracer& tracer)
    : key_(kTracingKey),
      callback_(at::addThreadLocalCallback(
          at::RecordFunctionCallback(notice_hidden_read).scopes({at::RecordScope::FUNCTION}))) {
  t_tracer = &tracer;
}

Tracer::Activation::~Activation() {
  t_tracer = nullptr;
  at::removeCallback(callback_);
}

Tracer::Tracer(Constants& constants, ModuleCalls& calls, std::function<std::string()> locate)
    : calls(calls),
      first_sequence_number(at::sequence_number::peek()),
      constants_(constants),
      locate_(std::move(locate)),
      graph_task_(torch::autograd::get_current_graph_task_id()),
      random_state_(random_state(at::kCPU)) {
  static const bool has_key = [] {
    if (c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(kTracingKey)) return false;
    auto* library = new torch::Library(torch::Library::IMPL, "_", kTracingKey, __FILE__, __LINE__);
    library->fallback(torch::CppFunction::makeFromBoxedFunction<&intercept>());
    return true;  // NOLINT(*.NewDeleteLeaks): it is registered for the life of the process.
  }();
  if (!has_key) refuse("another library, such as torchdistx, has the DeferredInit dispatch key");
  calls.restart();
}

bool Tracer::is_active() { return t_tracer != nullptr; }

Tracer* Tracer::watching() {
  return t_tracer != nullptr && t_tracer->operator_depth_ == 0 ? t_tracer : nullptr;
}

void Tracer::refuse(Refusal why) {
  if (refusal) {
    refusal->may_pass |= why.may_pass;  // The first may be a part of the same set-up.
  } else {
    refusal = std::move(why);
  }
}

// torch.tensor([a, b]) reads tensors with the key switched off.
std::unique_ptr<at::ObserverContext> Tracer::notice_hidden_read(const at::RecordFunction& call) {
  Tracer* tracer = watching();
  if (tracer != nullptr && std::string_view(call.name()) == "aten::item" &&
      c10::impl::tls_is_dispatch_key_excluded(kTracingKey)) {
    tracer->refuse("torch.tensor() copies values out of tensors; use torch.stack()");
  }
  return nullptr;
}

void Tracer::intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  keys = keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kTracingKey);
  Tracer* tracer = t_tracer;
  if (tracer != nullptr && tracer->operator_depth_ > 0) {
    tracer->dispatch_nested(op, keys, *stack);
  } else if (tracer != nullptr) {
    tracer->dispatch(op, keys, *stack);
  } else {
    op.redispatchBoxed(keys, stack);
  }
}

bool Tracer::attempt(c10::function_ref<void()> work) {
  try {
    const auto own_calls = raised(operator_depth_);
    if (!refusal) work();
  } catch (Refusal& why) {
    if (why.source.empty()) why.source = origin().source;
    refuse(std::move(why));
  } catch (const c10::Error& error) {
    refuse(std::string("tracing failed: ") + error.what_without_backtrace());
  }
  // The program did not ask for this backward, so it can and must stop.
  TORCH_CHECK(!refusal || !is_in_backward(), "opscope has stopped tracing backward");
  return !refusal;
}

void Tracer::check_context() {
  if (torch::autograd::get_current_graph_task_id() != graph_task_ ||
      (is_in_backward() && at::GradMode::is_enabled())) {
    throw Refusal{"it runs autograd's backward itself, as a training step or a checkpoint does"};
  }
  if (at::SavedTensorDefaultHooks::get_hooks()) {
    throw Refusal{"it sets saved-tensor hooks, as activation checkpointing does"};
  }
}

void Tracer::check_random_state() {
  const at::Tensor now = random_state(at::kCPU);
  if (std::memcmp(now.const_data_ptr(), random_state_.const_data_ptr(), now.nbytes()) != 0) {
    throw Refusal{"the random state was set, or another thread drew from it", {}, true};
  }
}

void Tracer::dispatch(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack& stack) {
  const Treatment treatment = treatment_of(op, keys, arguments_on(stack, op));
  const bool is_traced = attempt([&] {
    check_context();
    if (treatment == Treatment::kRefuse) {
      throw Refusal{op.schema().name() + " does work that the dispatcher does not show"};
    }
  });
  if (!is_traced || treatment == Treatment::kIgnore) {
    const auto inside = raised(operator_depth_);
    return op.redispatchBoxed(keys, &stack);
  }
  try {
    if (treatment == Treatment::kRecord) {
      record(op, keys, stack);
    } else {
      look_inside(op, keys, stack);
    }
  } catch (...) {
    refuse({op.schema().name() + " raised an error, which may depend on its input", origin().source,
            true});
    throw;
  }
}

void Tracer::look_inside(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack& stack) {
  const auto require_known = [&](c10::ArrayRef<c10::IValue> values) {
    for (const c10::IValue& value : values) {
      for_each_tensor(value, [&](const at::Tensor& tensor) { operand_of(tensor, nullptr); });
    }
  };
  const bool fixes_origin = !fixed_origin_;
  fixed_origin_ = origin();
  const auto unfix = c10::make_scope_exit([&] {
    if (fixes_origin) fixed_origin_.reset();
  });
  attempt([&] { require_known(arguments_on(stack, op)); });
  const auto inside = raised(composite_depth_);
  op.redispatchBoxed(keys, &stack);
  attempt([&] { require_known(results_on(stack, op)); });
}

void Tracer::record(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack& stack) {
  const Stack arguments = arguments_on(stack, op).vec();
  if (op.schema().name() == "aten::lift_fresh" && !table.find(arguments[0].toTensor())) {
    attempt([&] { add_constant(arguments[0].toTensor()); });
    const auto inside = raised(operator_depth_);
    return op.redispatchBoxed(keys, &stack);
  }
  graph::Node node;
  attempt([&] {
    node = describe(op, arguments);
    if (node.effect == graph::Effect::kNone) return;
    check_random_state();
    backward_draws |= is_in_backward();
  });
  {
    const auto inside = raised(operator_depth_);
    running_ = &node;
    const auto finished = c10::make_scope_exit([&] { running_ = nullptr; });
    op.redispatchBoxed(keys, &stack);
  }
  attempt([&] {
    if (node.effect != graph::Effect::kNone) random_state_ = random_state(at::kCPU);
    origins_.emplace(at::sequence_number::peek(), node.origin);
    complete(op, std::move(node), arguments, results_on(stack, op));
  });
}

void Tracer::dispatch_nested(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                             Stack& stack) {
  const bool is_above_autograd = running_ != nullptr && !refusal && running_needs_grad_ &&
                                 keys.has_any(c10::autograd_dispatch_keyset);
  const std::string& name = op.schema().name();
  // Autograd keeps a copy of what an in-place operator overwrites.
  if (is_above_autograd && operator_depth_ == 1 && running_->mutates() && name == "aten::clone" &&
      table.find(arguments_on(stack, op)[0].toTensor())) {
    const graph::Node* outer = std::exchange(running_, nullptr);
    record(op, keys, stack);
    running_ = outer;
    return;
  }
  if (is_above_autograd && running_->effect == graph::Effect::kOpaque && name == "aten::item") {
    refuse({running_->op + " reads a value that its backward may keep", running_->origin.source});
  }
  const auto inside = raised(operator_depth_);
  op.redispatchBoxed(keys, &stack);
}

void Tracer::add_alias(const at::Tensor& alias, const at::Tensor& original) {
  attempt([&] {
    const auto op = c10::Dispatcher::singleton().findSchemaOrThrow("aten::detach", "");
    const Stack arguments = {original};
    complete(op, describe(op, arguments), arguments, {alias});
  });
}

graph::ValueId Tracer::result(const at::Tensor& tensor) {
  const auto own_calls = raised(operator_depth_);
  const graph::ValueId value = value_of(tensor);
  require_traced_contents(tensor);
  return value;
}

void Tracer::end_forward() {
  attempt([&] { check_random_state(); });
}

void Tracer::begin_backward_step(uint64_t sequence_number) {
  if (!is_in_backward()) forward_value_count_ = graph.values.size();
  const auto found = origins_.upper_bound(sequence_number);
  fixed_origin_ = found != origins_.end() ? found->second : graph::Origin();
}

graph::Origin Tracer::origin() {
  return fixed_origin_ ? *fixed_origin_ : graph::Origin{{}, locate_(), calls.current()};
}

}  // namespace opscope::replay
