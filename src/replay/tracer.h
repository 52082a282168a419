// Records the operators that this thread runs, through a fallback on the DeferredInit dispatch key.
// The program runs as it would have: where a replay could be wrong, only the recording stops.
#pragma once

#include <ATen/record_function.h>

#include "replay/fallback_reason.h"
#include "replay/module_calls.h"
#include "replay/tensor_table.h"

namespace opscope::replay {

class Tracer {
 public:
  /// An argument, or a tensor that the function got at in another way, as it was at first.
  struct External {
    at::Tensor tensor;
    TensorMetadata metadata;
    int64_t offset;
    const c10::StorageImpl* storage;
    int64_t version;
    std::string source;  // Of its first use.
  };

  /// Traces from its construction to its destruction.
  class TracingScope {
   public:
    explicit TracingScope(Tracer& tracer);
    TracingScope(const TracingScope&) = delete;
    TracingScope& operator=(const TracingScope&) = delete;
    ~TracingScope();

   private:
    c10::impl::IncludeDispatchKeyGuard key_;
    at::CallbackHandle callback_;
  };

  /// `locate` gives the program's current file:line.
  Tracer(Constants& constants, ModuleCalls& calls, std::function<std::string()> locate);

  /// Whether this thread is being traced at all.
  static bool is_active();
  /// The tracer, unless this thread is inside an operator, where nothing needs tracing.
  static Tracer* current();

  graph::ValueId add_external(const at::Tensor& tensor);
  /// For an alias that was made without an operator.
  void add_alias(const at::Tensor& alias, const at::Tensor& original);
  /// Stops tracing, so that calls run eagerly. The first reason is kept.
  void fall_back(FallbackReason fallback);
  void fall_back(std::string reason) { fall_back({std::move(reason), origin().source}); }

  /// The value that a result is. Throws FallbackReason.
  graph::ValueId result(const at::Tensor& tensor);

  /// Call before adding a guard to forward. Throws FallbackReason.
  void require_undoable() const;
  /// Call when the function has returned.
  void end_forward();
  [[nodiscard]] bool is_in_backward() const { return forward_value_count_ != SIZE_MAX; }
  [[nodiscard]] bool is_forward(graph::ValueId value) const {
    return index_of(value) < forward_value_count_;
  }
  /// From now on what runs is backward, of the node with this number. It may capture nothing, and
  /// change nothing older.
  void begin_backward_step(uint64_t sequence_number);

  /// Of a node that is made now.
  graph::Origin origin();

  ModuleCalls& calls;
  uint64_t first_sequence_number;  // Of the autograd nodes that the function makes.
  graph::Graph graph;
  TensorTable table;
  std::vector<External> externals;  // One for each input of the graph.
  std::optional<FallbackReason> fallback;
  bool depends_on_offsets = false;
  bool backward_uses_rng = false;

 private:
  using Stack = torch::jit::Stack;

  static void intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack);
  static std::unique_ptr<at::ObserverContext> detect_untraced_read(const at::RecordFunction& call);
  static std::unique_ptr<at::ObserverContext> begin_nested(const at::RecordFunction& call);
  static void end_nested(const at::RecordFunction& call, at::ObserverContext* context);

  void dispatch(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack& stack);
  void run_untraced(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack& stack);
  void decompose(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack& stack);
  void record(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack& stack);
  graph::Node describe(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments);
  void complete(const c10::OperatorHandle& op, graph::Node node,
                c10::ArrayRef<c10::IValue> arguments, const Stack& results);
  void require_traced_contents(const at::Tensor& tensor);
  void check_context();
  void check_random_state();

  /// Runs `work`. If it throws FallbackReason, notes that and gives false.
  bool attempt(c10::function_ref<void()> work);

  graph::Operand operand_of(const c10::IValue& value, const c10::TypePtr& type);
  graph::ValueId value_of(const at::Tensor& tensor);
  graph::ValueId add_constant(const at::Tensor& tensor);

  Constants& constants_;
  std::function<std::string()> locate_;
  int graph_task_;
  at::Tensor random_state_;  // The CPU generator's, after the last draw.
  int composite_depth_ = 0;
  int operator_depth_ = 0;                // Also raised while the tracer itself calls operators.
  const graph::Node* running_ = nullptr;  // The operator that is being recorded.
  int nested_depth_ = 0;                  // Of the operators inside it.
  bool has_irreversible_effect_ = false;  // One that a failed guard could not undo.
  std::optional<graph::Origin> fixed_origin_;  // Inside a composite operator, and in backward.
  std::map<uint64_t, graph::Origin> origins_;  // By the autograd sequence number that came next.
  size_t forward_value_count_ = SIZE_MAX;
};

}  // namespace opscope::replay
