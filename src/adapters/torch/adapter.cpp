// Forwards torch's RecordFunction callbacks to the recorder. PyTorch's C++ ABI changes with each
// release, so this file ships as source and is compiled against the user's torch. Keep it thin.
#include "adapters/torch/adapter.h"

#include <ATen/Parallel.h>
#include <ATen/SequenceNumber.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <pthread.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>
#include <torch/csrc/autograd/graph_task.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>

#include "adapters/torch/allocator.h"
#include "adapters/torch/arguments.h"
#include "adapters/torch/collectives.h"
#include "record/clock.h"

#ifndef NDEBUG
#error "Compile with -DNDEBUG, as torch is: RecordFunction has debug-only members."
#endif

// From the OpenMP library that torch has loaded, if it has one.
extern "C" [[gnu::weak, gnu::visibility("default")]] int omp_get_max_threads() noexcept;

namespace opscope::torch_adapter {
namespace {

using at::RecordFunction;
using at::RecordScope;
using format::Level;

record::EngineEvents g_events;
at::CallbackHandle g_callback = 0;
pid_t g_pid = 0;  // When the callback was last changed.
thread_local int32_t t_callbacks_to_timing = 0;

// Hooks run outside the node's own range. Knowing which nodes have them lets the reader charge
// the time between two nodes to the right one.
uint8_t hooks_of_current_node() {
  const auto node = torch::autograd::get_current_node();
  if (!node) return 0;
  const bool before = !node->tensor_pre_hooks().empty() || !node->pre_hooks().empty();
  return (before ? format::kHasPreHooks : 0) |
         (node->post_hooks().empty() ? 0 : format::kHasPostHooks);
}

uint64_t parameter_of_current_node() {
  const auto node = torch::autograd::get_current_node();
  using torch::autograd::AccumulateGrad;
  const torch::autograd::Node* any = node.get();
  if (any == nullptr || typeid(*any) != typeid(AccumulateGrad)) return 0;
  const at::Tensor& parameter = static_cast<const AccumulateGrad*>(any)->variable;
  return reinterpret_cast<uintptr_t>(parameter.unsafeGetTensorImpl());
}

// Only with create_graph do a node's operators make nodes that a later pass runs. Asking once a
// pass spares each node's end a look at autograd's sequence number.
bool builds_graph(int64_t pass) {
  static std::atomic<int64_t> known = -2;  // The pass, then the answer in the lowest bit.
  int64_t word = known.load(std::memory_order_relaxed);
  if (word >> 1U != pass) [[unlikely]] {
    word = pass * 2 + (c10::GradMode::is_enabled() ? 1 : 0);
    known.store(word, std::memory_order_relaxed);
  }
  return (word & 1) != 0;
}

// The accessors of these members are calls into libtorch, and name() would read cold memory for
// every operator. Where the members can be reached (-fno-access-control) and are as expected, they
// are read directly.
template <class Call>
constexpr bool kIsReadable = requires(const Call& call) {
  {std::get_if<std::string>(&call.fn_)->size()};
  {std::get_if<RecordFunction::schema_ref_t>(&call.fn_)->get().name()};
  {!call.is_async_};
};

template <class Call>
const c10::FunctionSchema* schema_of(const Call& call) {
  if constexpr (kIsReadable<Call>) {
    if (const auto* schema = std::get_if<RecordFunction::schema_ref_t>(&call.fn_))
      return &schema->get();
  }
  return nullptr;
}

template <class Call>
record::Text name_of(const Call& call) {
  if constexpr (kIsReadable<Call>) {
    if (const auto* name = std::get_if<std::string>(&call.fn_)) return {name->data(), name->size()};
  }
  const char* name = call.name();
  return {name, std::strlen(name)};
}

template <class Call>
bool is_asynchronous(const Call& call) {
  if constexpr (kIsReadable<Call>) {
    return call.is_async_;
  } else {
    return call.isAsync();
  }
}

record::Text name_of_schema(const void* schema) {
  const std::string& name = static_cast<const c10::FunctionSchema*>(schema)->name();
  return {name.data(), name.size()};
}

// A library's operators can be unloaded, and their schemas' addresses used again.
class UnloadListener : public c10::OpRegistrationListener {
  void onOperatorRegistered(const c10::OperatorHandle& /*op*/) override {}
  void onOperatorDeregistered(const c10::OperatorHandle& /*op*/) override {
    g_events.forget_schemas();
  }
};

// The tracer's replay is one autograd node, and marks each module's share of it with such a range.
bool is_replayed_node(const RecordFunction& call) {
  return call.scope() == RecordScope::USER_SCOPE && call.forwardThreadId() != 0;
}

bool is_scope(const RecordFunction& call) {
  return (call.scope() == RecordScope::USER_SCOPE && !is_replayed_node(call)) ||
         is_asynchronous(call);
}

// Autograd opens this range around each node, its hooks and the accumulation of its results. Where
// operators are observed it stands for the node: it is complete, and saves a second callback.
constexpr std::string_view kNodeRange = "autograd::engine::evaluate_function: ";

bool is_node_range(record::Text name) {
  return name.size > kNodeRange.size() &&
         std::memcmp(name.data, kNodeRange.data(), kNodeRange.size()) == 0;
}

// torch.autograd.grad also opens ranges for nodes whose inputs it only captures.
bool will_run(torch::autograd::Node& node) {
  const auto* plan = torch::autograd::get_current_graph_task_exec_info();
  if (plan == nullptr || plan->empty()) return true;
  const auto entry = plan->find(&node);
  return entry != plan->end() && entry->second.needed_;
}

size_t write_arguments(const void* key, char* out) {
  ArgumentWriter arguments{ArgumentBytesSink(out)};
  for (const c10::IValue& value : static_cast<const RecordFunction*>(key)->inputs()) {
    arguments.add(value);
  }
  return arguments.sink().size();
}

// Flattened, since the compiler would otherwise call even IValue::toInt().
[[gnu::flatten, gnu::noinline, gnu::hot]] void begin_with_arguments(
    const RecordFunction& call, const c10::FunctionSchema* schema, record::Text name) {
  ArgumentWriter<FingerprintSink> arguments;
  for (const c10::IValue& value : call.inputs()) arguments.add(value);
  g_events.begin_described_operator(
      &call, {schema, name, write_parameters, arguments.sink().state, write_arguments});
}

// For a range that covers the node alone, without its hooks.
[[gnu::always_inline]] inline void begin_node_without_hooks(const RecordFunction& call) {
  const int64_t pass = torch::autograd::get_current_graph_task_id();
  g_events.begin_node(&call, name_of(call),
                      {call.forwardThreadId(), call.seqNr(), parameter_of_current_node, pass,
                       hooks_of_current_node, builds_graph(pass)});
}

template <bool kWithArguments>
[[gnu::noinline, gnu::hot]] void begin_named(const RecordFunction& call) {
  const record::Text name = name_of(call);
  if (is_replayed_node(call)) [[unlikely]] {
    begin_node_without_hooks(call);
  } else if (is_scope(call)) {
    g_events.begin_scope(&call, name, is_asynchronous(call));
  } else if (const auto node = is_node_range(name) ? torch::autograd::get_current_node() : nullptr;
             node && will_run(*node)) {
    g_events.begin_node(
        &call, {name.data + kNodeRange.size(), name.size - kNodeRange.size()},
        {node->thread_id(), static_cast<int64_t>(node->sequence_nr()), parameter_of_current_node});
    if (kWithArguments) g_events.node_described();
  } else if (kWithArguments) {
    begin_with_arguments(call, nullptr, name);
  } else {
    g_events.begin_operator(&call, name);
  }
}

template <bool kWithArguments>
[[gnu::always_inline]] inline void begin_any(const RecordFunction& call) {
  const c10::FunctionSchema* schema = schema_of(call);
  if (schema == nullptr || is_scope(call)) [[unlikely]] {
    begin_named<kWithArguments>(call);
  } else if (kWithArguments) {
    begin_with_arguments(call, schema, name_of_schema(schema));
  } else {
    g_events.begin_schema_operator(&call, schema, name_of_schema);
  }
}

// At level modules nearly every call is a node. Its code is cold by then, so it is kept in one run.
[[gnu::always_inline]] inline void begin_node_or_scope(const RecordFunction& call) {
  if (call.scope() != RecordScope::BACKWARD_FUNCTION) [[unlikely]] {
    return begin_named<false>(call);
  }
  begin_node_without_hooks(call);
}

// A call that is timed runs the same code as the others, which is then as warm as theirs.
template <auto kBegin>
[[gnu::hot, gnu::noinline]] void begin(const RecordFunction& call) {
  kBegin(call);
}

// A branch on whether to time, if it came after the start, would be mispredicted and timed too.
template <auto kBegin>
[[gnu::noinline, gnu::aligned(128)]] void begin_timed(const RecordFunction& call) {
  const record::ShortTimer timer(g_events.clock, true);
  begin<kBegin>(call);
  t_callbacks_to_timing = g_events.timed(&call, timer.elapsed_counts());
}

template <auto kBegin>
[[gnu::hot]] std::unique_ptr<at::ObserverContext> on_start(const RecordFunction& call) {
  if (--t_callbacks_to_timing > 0) [[likely]] {
    begin<kBegin>(call);
  } else {
    begin_timed<kBegin>(call);
  }
  return nullptr;
}

[[gnu::hot]] void on_end(const RecordFunction& call, at::ObserverContext* /*context*/) {
  if (is_scope(call)) [[unlikely]] {
    g_events.end_scope(&call);
  } else {
    g_events.end(&call);
  }
}

// Autograd rebuilds its list of callbacks twice for each node and observed scope, so each scope
// here adds 0.3% to a step of tiny operators.
void register_callback(Level level) {
  if (g_callback != 0) at::removeCallback(std::exchange(g_callback, 0));
  if (level == Level::kOff) return;
  if (level == Level::kModules) {
    g_callback = at::addGlobalCallback(
        at::RecordFunctionCallback(on_start<begin_node_or_scope>, on_end)
            .scopes({RecordScope::BACKWARD_FUNCTION, RecordScope::USER_SCOPE}));
    return;
  }
  const bool with_arguments = level == Level::kShapes;
  g_callback = at::addGlobalCallback(
      at::RecordFunctionCallback(
          with_arguments ? on_start<begin_any<true>> : on_start<begin_any<false>>, on_end)
          .needsInputs(with_arguments)
          .scopes({RecordScope::FUNCTION, RecordScope::USER_SCOPE}));
}

// A thread copies the callbacks under a lock of torch's after each change. If one was doing so at
// a fork, the child's lock stays taken for ever. It cannot be tried, so a new thread takes it.
bool is_callback_lock_free() {
  constexpr time_t kTimeoutSeconds = 2;
  constexpr size_t kStackBytes = size_t{1} << 20U;
  const auto copy_callbacks = [](void* /*unused*/) -> void* {
    at::getStepCallbacksUnlessEmpty(RecordScope::FUNCTION);
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread{};
  const bool has_started = pthread_create(&thread, &attributes, copy_callbacks, nullptr) == 0;
  pthread_attr_destroy(&attributes);
  timespec deadline{};
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += kTimeoutSeconds;
  return !has_started || pthread_timedjoin_np(thread, nullptr, &deadline) == 0;
}

bool set_level(Level level) noexcept {
  static bool is_possible = true;
  if (std::exchange(g_pid, getpid()) != getpid()) is_possible = is_callback_lock_free();
  if (!is_possible) return false;
  register_callback(level);
  return true;
}

// Brings this thread's copy of the callbacks up to date. The child would otherwise do so under a
// lock of torch's that another thread may have held at the fork.
void before_fork() noexcept { at::getStepCallbacksUnlessEmpty(RecordScope::FUNCTION); }

// Uses a private list of callbacks, so that no other observer sees these calls.
double measure_hook_ns() noexcept {
  constexpr int kCalls = 128;
  at::StepCallbacks callbacks(RecordFunction::currentThreadId(), RecordScope::FUNCTION);
  callbacks.callbacks_.push_back(
      {[](const RecordFunction&) { return std::unique_ptr<at::ObserverContext>(); },
       [](const RecordFunction&, at::ObserverContext*) {}});
  auto best = std::chrono::steady_clock::duration::max();
  for (int round = 0; round < 64; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kCalls; ++i) {
      RecordFunction call{at::StepCallbacks(callbacks)};
      call.before("opscope");
    }
    best = std::min(best, std::chrono::steady_clock::now() - start);
  }
  return std::chrono::duration<double, std::nano>(best).count() / kCalls;
}

// With OpenMP, at::get_num_threads also initialises the thread. A forked child that inherits this
// leaves torch's thread pool to be rebuilt by autograd's threads, which race and may abort.
int intraop_threads() noexcept {
  return omp_get_max_threads != nullptr ? omp_get_max_threads() : at::get_num_threads();
}

void set_memory(bool on) noexcept { ProfilingAllocator::get().report_to(on ? &g_events : nullptr); }

void track_existing_tensor(void* address) noexcept {
  auto& tensor = *static_cast<c10::TensorImpl*>(address);
  ProfilingAllocator::get().track_existing(tensor);
  // A gradient has no Python object until it is looked at.
  if (const c10::AutogradMetaInterface* meta = tensor.autograd_meta()) {
    ProfilingAllocator::get().track_existing(*meta->grad().unsafeGetTensorImpl());
  }
}

size_t describe_tensors(void* const* tensors, size_t count, char* out) noexcept {
  ArgumentWriter arguments{ArgumentBytesSink(out)};
  for (size_t i = 0; i < count; ++i)
    arguments.add(*static_cast<const c10::TensorImpl*>(tensors[i]));
  return arguments.sink().size();
}

constexpr record::Engine kEngine = {
    set_level,
    []() noexcept { return RecordFunction::currentThreadId(); },
    []() noexcept { return at::sequence_number::peek(); },
    before_fork,
    measure_hook_ns,
    set_memory,
    track_existing_tensor,
    describe_tensors,
    []() noexcept { return c10::GradMode::is_enabled(); },
    intraop_threads,
    []() noexcept { return observe_collectives(g_events); },
    []() noexcept { return torch::autograd::get_current_graph_task_id() != -1; }};

}  // namespace
}  // namespace opscope::torch_adapter

const opscope::record::Engine* opscope_connect_torch(const opscope::record::EngineEvents* events) {
  namespace adapter = opscope::torch_adapter;
  adapter::g_events = *events;
  adapter::g_pid = getpid();
  // Never removed, like the library itself.
  static const auto* const registration =
      new c10::RegistrationHandleRAII(c10::Dispatcher::singleton().addRegistrationListener(
          std::make_unique<adapter::UnloadListener>()));
  static_cast<void>(registration);
  return &adapter::kEngine;
}
