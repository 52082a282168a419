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

auto scoped_increment(int& depth) {
  ++depth;
  return c10::make_scope_exit([&depth] { --depth; });
}

c10::ArrayRef<c10::IValue> arguments_on(const torch::jit::Stack& stack,
                                        const c10::OperatorHandle& op) {
  return torch::jit::last(stack, op.schema().arguments().size());
}

torch::jit::Stack results_on(const torch::jit::Stack& stack, const c10::OperatorHandle& op) {
  torch::jit::Stack results = torch::jit::last(stack, op.schema().returns().size()).vec();
  flatten_results(results);
  return results;
}

bool needs_gradient(c10::ArrayRef<c10::IValue> arguments) {
  bool needs = false;
  for (const c10::IValue& argument : arguments) {
    for_each_tensor(argument, [&](const at::Tensor& tensor) { needs |= tensor.requires_grad(); });
  }
  return needs && at::GradMode::is_enabled();
}

struct NestedClone : at::ObserverContext {
  c10::OperatorHandle op = c10::Dispatcher::singleton().findSchemaOrThrow("aten::clone", "");
  torch::jit::Stack arguments;
  graph::Node node;
};

}  // namespace

Tracer::TracingScope::TracingScope(Tracer& tracer)
    : key_(kTracingKey),
      callback_(at::addThreadLocalCallback(
          at::RecordFunctionCallback(detect_untraced_read).scopes({at::RecordScope::FUNCTION}))) {
  t_tracer = &tracer;
}

Tracer::TracingScope::~TracingScope() {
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
  if (!has_key) fall_back("another library, such as torchdistx, has the DeferredInit dispatch key");
  calls.restart();
}

bool Tracer::is_active() { return t_tracer != nullptr; }

Tracer* Tracer::current() {
  return t_tracer != nullptr && t_tracer->operator_depth_ == 0 ? t_tracer : nullptr;
}

void Tracer::fall_back(FallbackReason why) {
  if (fallback) {
    fallback->is_transient |= why.is_transient;  // The first may be a part of the same set-up.
  } else {
    fallback = std::move(why);
  }
}

// torch.tensor([a, b]) reads tensors with the key switched off.
std::unique_ptr<at::ObserverContext> Tracer::detect_untraced_read(const at::RecordFunction& call) {
  Tracer* tracer = current();
  if (tracer != nullptr && std::string_view(call.name()) == "aten::item" &&
      c10::impl::tls_is_dispatch_key_excluded(kTracingKey)) {
    tracer->fall_back("torch.tensor() copies values out of tensors; use torch.stack()");
  }
  return nullptr;
}

void Tracer::intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  keys = keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kTracingKey);
  if (Tracer* tracer = current()) {
    tracer->dispatch(op, keys, *stack);
  } else {
    op.redispatchBoxed(keys, stack);
  }
}

bool Tracer::attempt(c10::function_ref<void()> work) {
  try {
    const auto own_calls = scoped_increment(operator_depth_);
    if (!fallback) work();
  } catch (FallbackReason& why) {
    if (why.source.empty()) why.source = origin().source;
    fall_back(std::move(why));
  } catch (const std::exception& error) {
    fall_back("tracing failed: " + summary_of(error));
  }
  // The program did not ask for this backward, so it can and must stop.
  TORCH_CHECK(!fallback || !is_in_backward(), "opscope has stopped tracing backward");
  return !fallback;
}

void Tracer::check_context() {
  if (torch::autograd::get_current_graph_task_id() != graph_task_ ||
      (is_in_backward() && at::GradMode::is_enabled())) {
    throw FallbackReason{
        "it runs autograd's backward itself, as a training step or a checkpoint does"};
  }
  if (at::SavedTensorDefaultHooks::get_hooks()) {
    throw FallbackReason{"it sets saved-tensor hooks, as activation checkpointing does"};
  }
}

void Tracer::check_random_state() {
  const at::Tensor now = random_state(at::kCPU);
  if (std::memcmp(now.const_data_ptr(), random_state_.const_data_ptr(), now.nbytes()) != 0) {
    throw FallbackReason{"the random state was set, or another thread drew from it", {}, true};
  }
}

void Tracer::dispatch(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack& stack) {
  const OperatorHandling handling = handling_of(op, keys, arguments_on(stack, op));
  const bool is_traced = attempt([&] {
    check_context();
    if (handling == OperatorHandling::kUnsupported) {
      throw FallbackReason{op.schema().name() + " does work that the dispatcher does not show"};
    }
  });
  if (!is_traced || handling == OperatorHandling::kIgnore) return run_untraced(op, keys, stack);
  try {
    if (handling == OperatorHandling::kRecord) {
      record(op, keys, stack);
    } else {
      decompose(op, keys, stack);
    }
  } catch (...) {
    fall_back({op.schema().name() + " raised an error, which may depend on its input",
               origin().source, true});
    throw;
  }
}

void Tracer::decompose(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack& stack) {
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
  const auto inside = scoped_increment(composite_depth_);
  op.redispatchBoxed(keys, &stack);
  attempt([&] { require_known(results_on(stack, op)); });
}

void Tracer::record(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack& stack) {
  const Stack arguments = arguments_on(stack, op).vec();
  if (op.schema().name() == "aten::lift_fresh" && !table.find(arguments[0].toTensor())) {
    attempt([&] { add_constant(arguments[0].toTensor()); });
    return run_untraced(op, keys, stack);
  }
  graph::Node node;
  attempt([&] {
    node = describe(op, arguments);
    if (node.effect == graph::Effect::kNone) return;
    check_random_state();
    backward_uses_rng |= is_in_backward();
  });
  {
    running_ = &node;
    const bool observes_nested_calls =
        (node.mutates() || node.effect == graph::Effect::kOpaque) && needs_gradient(arguments);
    const at::CallbackHandle callback =
        !observes_nested_calls
            ? 0
            : at::addThreadLocalCallback(at::RecordFunctionCallback(begin_nested, end_nested)
                                             .scopes({at::RecordScope::FUNCTION})
                                             .needsInputs(true)
                                             .needsOutputs(true));
    const auto finished = c10::make_scope_exit([&] {
      if (observes_nested_calls) at::removeCallback(callback);
      running_ = nullptr;
    });
    run_untraced(op, keys, stack);
  }
  attempt([&] {
    if (node.effect != graph::Effect::kNone) random_state_ = random_state(at::kCPU);
    origins_.emplace(at::sequence_number::peek(), node.origin);
    complete(op, std::move(node), arguments, results_on(stack, op));
  });
}

// What a kernel calls must not come through the fallback. That passes copies of the handles, and
// some kernels compare their addresses: addr_ would take itself for an out= call, and resize.
void Tracer::run_untraced(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack& stack) {
  const auto inside = scoped_increment(operator_depth_);
  const c10::impl::ExcludeDispatchKeyGuard untraced(kTracingKey);
  op.redispatchBoxed(keys, &stack);
}

std::unique_ptr<at::ObserverContext> Tracer::begin_nested(const at::RecordFunction& call) {
  if (t_tracer == nullptr) return nullptr;  // Callbacks follow work on to other threads.
  Tracer& tracer = *t_tracer;
  const bool is_outermost = tracer.nested_depth_++ == 0;
  if (c10::impl::tls_is_dispatch_keyset_excluded(c10::autograd_dispatch_keyset)) return nullptr;
  const graph::Node& outer = *tracer.running_;
  const std::string_view name = call.name();
  if (outer.effect == graph::Effect::kOpaque && name == "aten::item") {
    tracer.fall_back({outer.op + " reads a value that its backward may keep", outer.origin.source});
  }
  // Autograd keeps a copy of what an in-place operator overwrites.
  if (!is_outermost || !outer.mutates() || name != "aten::clone" ||
      !tracer.table.find(call.inputs()[0].toTensor())) {
    return nullptr;
  }
  auto clone = std::make_unique<NestedClone>();
  clone->arguments.assign(call.inputs().begin(), call.inputs().end());
  tracer.attempt([&] { clone->node = tracer.describe(clone->op, clone->arguments); });
  return clone;
}

void Tracer::end_nested(const at::RecordFunction& call, at::ObserverContext* context) {
  if (t_tracer == nullptr) return;
  Tracer& tracer = *t_tracer;
  if (auto* clone = static_cast<NestedClone*>(context)) {
    tracer.attempt([&] {
      tracer.complete(clone->op, std::move(clone->node), clone->arguments, call.outputs());
    });
  }
  --tracer.nested_depth_;
}

void Tracer::add_alias(const at::Tensor& alias, const at::Tensor& original) {
  attempt([&] {
    const auto op = c10::Dispatcher::singleton().findSchemaOrThrow("aten::detach", "");
    const Stack arguments = {original};
    complete(op, describe(op, arguments), arguments, {alias});
  });
}

graph::ValueId Tracer::result(const at::Tensor& tensor) {
  const auto own_calls = scoped_increment(operator_depth_);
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
