// Forwards torch's RecordFunction callbacks to the recorder. PyTorch's C++ ABI changes with each
// release, so this file ships as source and is compiled against the user's torch. Keep it thin.
#include "adapters/torch/adapter.h"

#include <ATen/SequenceNumber.h>
#include <ATen/record_function.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/graph_task.h>

#include <algorithm>
#include <chrono>

#ifndef NDEBUG
#error "Compile with -DNDEBUG, as torch is: RecordFunction has debug-only members."
#endif

namespace opscope::torch_adapter {
namespace {

using at::RecordFunction;
using at::RecordScope;
using trace::Level;

record::EngineEvents g_events;
at::CallbackHandle g_callback = 0;

// Hooks run outside the node's own range. Knowing which nodes have them lets the reader charge
// the time between two nodes to the right one.
uint8_t hooks_of_current_node() {
  const auto node = torch::autograd::get_current_node();
  if (!node) return 0;
  const bool before = !node->tensor_pre_hooks().empty() || !node->pre_hooks().empty();
  return (before ? trace::kHasPreHooks : 0) |
         (node->post_hooks().empty() ? 0 : trace::kHasPostHooks);
}

bool is_scope(const RecordFunction& call) {
  return call.scope() == RecordScope::USER_SCOPE || call.isAsync();
}

std::unique_ptr<at::ObserverContext> on_start(const RecordFunction& call) {
  if (call.scope() == RecordScope::BACKWARD_FUNCTION) {
    g_events.begin_node(&call, call.name(),
                        {call.forwardThreadId(), call.seqNr(),
                         torch::autograd::get_current_graph_task_id(), hooks_of_current_node()});
  } else if (is_scope(call)) {
    g_events.begin_scope(&call, call.name(), call.isAsync());
  } else {
    g_events.begin_operator(&call, call.name());
  }
  return nullptr;
}

void on_end(const RecordFunction& call, at::ObserverContext* /*context*/) {
  if (call.scope() == RecordScope::BACKWARD_FUNCTION) {
    g_events.end_node(&call);
  } else if (is_scope(call)) {
    g_events.end_scope(&call);
  } else {
    g_events.end_operator(&call);
  }
}

void set_level(Level level) noexcept {
  if (g_callback != 0) at::removeCallback(std::exchange(g_callback, 0));
  if (level == Level::kOff) return;
  at::RecordFunctionCallback callback(on_start, on_end);
  if (level == Level::kModules) {
    callback.scopes({RecordScope::BACKWARD_FUNCTION, RecordScope::USER_SCOPE});
  }
  g_callback = at::addGlobalCallback(callback);
}

// Brings this thread's copy of the callbacks up to date. The child would otherwise do so under a
// lock of torch's that another thread may have held at the fork.
void before_fork() noexcept { at::getStepCallbacksUnlessEmpty(RecordScope::FUNCTION); }

// Uses a private list of callbacks, so that no other observer sees these calls.
double measure_hook_ns() noexcept {
  constexpr int kCalls = 256;
  at::StepCallbacks callbacks(RecordFunction::currentThreadId(), RecordScope::FUNCTION);
  callbacks.callbacks_.push_back(
      {[](const RecordFunction&) { return std::unique_ptr<at::ObserverContext>(); },
       [](const RecordFunction&, at::ObserverContext*) {}});
  auto best = std::chrono::steady_clock::duration::max();
  for (int round = 0; round < 8; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kCalls; ++i) {
      RecordFunction call{at::StepCallbacks(callbacks)};
      call.before("opscope");
    }
    best = std::min(best, std::chrono::steady_clock::now() - start);
  }
  return std::chrono::duration<double, std::nano>(best).count() / kCalls;
}

constexpr record::Engine kEngine = {
    set_level, []() noexcept { return RecordFunction::currentThreadId(); },
    []() noexcept { return at::sequence_number::peek(); }, before_fork, measure_hook_ns};

}  // namespace
}  // namespace opscope::torch_adapter

const opscope::record::Engine* opscope_connect_torch(const opscope::record::EngineEvents* events) {
  opscope::torch_adapter::g_events = *events;
  return &opscope::torch_adapter::kEngine;
}
