#include "replay/derivative.h"

#include <torch/csrc/autograd/function.h>

#include "replay/scoped_timer.h"

namespace opscope::replay {
namespace {

namespace autograd = torch::autograd;
using NodePointer = decltype(autograd::Edge::function);

// Nodes are held by shared_ptr in torch 2.10, and by intrusive_ptr in later versions.
template <class T, class Pointer = NodePointer, class... Arguments>
auto make_node(Arguments&&... arguments) {
  if constexpr (std::is_same_v<Pointer, std::shared_ptr<autograd::Node>>) {
    return std::make_shared<T>(std::forward<Arguments>(arguments)...);
  } else {
    return c10::make_intrusive<T>(std::forward<Arguments>(arguments)...);
  }
}

class UntracedBackward : public autograd::Node {
 public:
  UntracedBackward(autograd::edge_list edges, std::string function)
      : Node(std::move(edges)), function_(std::move(function)) {}

  [[nodiscard]] std::string name() const override { return "UntracedBackward"; }

 private:
  Tensors apply(Tensors&&) override {
    TORCH_CHECK(false, function_,
                " was traced with nderivs=0, for inference, so it has no backward. "
                "Trace it with nderivs=1.");
  }

  std::string function_;
};

class ReplayBackward : public autograd::Node {
 public:
  ReplayBackward(autograd::edge_list edges, std::shared_ptr<BackwardStage> stage,
                 std::shared_ptr<const TraceSettings> settings,
                 std::vector<uint64_t> sequence_numbers)
      : Node(std::move(edges)),
        stage_(std::move(stage)),
        settings_(std::move(settings)),
        sequence_numbers_(std::move(sequence_numbers)) {}

  [[nodiscard]] std::string name() const override { return "ReplayBackward"; }

  void save(const at::Tensor& tensor) { saved_.push_back(tensor); }

  void add_version_check(size_t saved, const at::Tensor& tensor) {
    if (tensor.is_inference()) return;
    versions_.push_back(
        {saved, tensor.unsafeGetTensorImpl()->version_counter(), version_of(tensor)});
  }

  /// apply() releases them itself, as it knows which are done with.
  void will_release_variables() override { is_last_run_ = true; }

 private:
  struct Version {
    size_t saved;
    c10::VariableVersion counter;
    int64_t expected;
  };

  void append_saved(const BackwardStage::Variant& variant, bool releases, Tensors& inputs) {
    const std::lock_guard lock(mutex_);
    for (size_t i = 0; i < saved_.size(); ++i) {
      TORCH_CHECK(saved_[i].defined() || !variant.is_read[i],
                  "Trying to backward through the graph a second time, after the tensors that ",
                  settings_->name, " saved were freed. Specify retain_graph=True the first time.");
    }
    for (const auto& [saved, counter, expected] : versions_) {
      TORCH_CHECK(counter.current_version() == expected || !variant.is_read[saved],
                  "one of the variables needed for gradient computation has been modified by an "
                  "inplace operation: an input, a parameter or an output of ",
                  settings_->name);
    }
    for (size_t i = 0; i < saved_.size(); ++i) {
      inputs.push_back(releases && !variant.is_kept[i] ? std::exchange(saved_[i], {}) : saved_[i]);
    }
  }

  Tensors apply(Tensors&& gradients) override {
    const bool releases = is_last_run_.exchange(false);
    std::vector<bool> given;
    for (at::Tensor& gradient : gradients) {
      given.push_back(gradient.defined());
      if (gradient.defined() && gradient.layout() != at::kStrided) gradient = gradient.to_dense();
    }
    TORCH_CHECK(!at::GradMode::is_enabled() || std::ranges::count(given, true) == 0,
                settings_->name,
                " was traced with nderivs=1, so its "
                "backward cannot be differentiated (create_graph=True). Trace it with nderivs=2.");
    std::vector<bool> unwanted(num_outputs());
    for (size_t i = 0; i < unwanted.size(); ++i) unwanted[i] = !task_should_compute_output(i);
    const auto variant = stage_->variant_for(given, unwanted, settings_);
    append_saved(*variant, releases, gradients);
    Tensors results;
    for (c10::IValue& result : run(*variant->plan, std::move(gradients))) {
      results.push_back(result.isTensor() ? std::move(result).toTensor() : at::Tensor());
    }
    variant->plan->count_run(*stage_->failure);
    return results;
  }

  std::vector<c10::IValue> run(const ExecutionPlan& plan, Tensors inputs) const {
    const ScopedTimer timer(*settings_, "backward run", inputs);
    RunState run;
    // A recorder charges each of these ranges to the module whose forward drew its number.
    std::optional<at::RecordFunction> range;
    if (!sequence_numbers_.empty()) {
      run.on_call = [&, current = UINT32_MAX](uint32_t call) mutable {
        if (std::exchange(current, call) == call) return;
        range.reset();
        range.emplace(at::RecordScope::USER_SCOPE);
        if (!range->isActive()) return;
        range->setForwardThreadId(thread_id());
        range->before("ReplayModuleBackward", static_cast<int64_t>(sequence_numbers_.at(call)));
      };
    }
    TORCH_CHECK(plan.run(std::move(inputs), run), "a custom operator in the backward of ",
                settings_->name, " gave other sizes than when it was traced. Do not trace it.");
    return std::move(run.results);
  }

  std::shared_ptr<BackwardStage> stage_;
  std::shared_ptr<const TraceSettings> settings_;
  std::vector<uint64_t> sequence_numbers_;
  Tensors saved_;
  std::vector<Version> versions_;
  std::atomic<bool> is_last_run_ = false;
};

void attach_error(const Derivative& derivative, const TraceSettings& settings,
                  const Tensors& inputs, Tensors& outputs) {
  autograd::edge_list edges;
  for (const at::Tensor& input : inputs) {
    if (input.requires_grad()) edges.push_back(autograd::impl::gradient_edge(input));
  }
  const NodePointer node = make_node<UntracedBackward>(std::move(edges), settings.name);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (derivative.output_targets[i]) autograd::create_gradient_edge(outputs[i], node);
  }
}

}  // namespace

std::shared_ptr<const BackwardStage::Variant> BackwardStage::variant_for(
    const std::vector<bool>& given, const std::vector<bool>& unwanted,
    const std::shared_ptr<const TraceSettings>& settings) {
  constexpr size_t kMostVariants = 32;
  std::vector<bool> key = given;
  key.insert(key.end(), unwanted.begin(), unwanted.end());
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = variants_.find(key); found != variants_.end()) return found->second;
  }
  graph::Graph assembled = gradients.assemble(given, unwanted);
  std::vector<bool> is_read(assembled.values.size());
  const auto read = [&](graph::ValueId value) { is_read[index_of(value)] = true; };
  for (const graph::Node& node : assembled.body.nodes) for_each_value(node, read);
  for (const graph::Operand& result : assembled.body.results) for_each_value(result, read);
  const std::vector<bool> is_kept = gradients.used_by_skipped_steps(unwanted);
  auto variant = std::make_shared<Variant>();
  for (const graph::ValueId value : std::span(assembled.body.parameters).subspan(given.size())) {
    variant->is_read.push_back(is_read[index_of(value)]);
    variant->is_kept.push_back(is_kept[index_of(value)]);
  }
  // Forward has been replayed, and so it is too late for eager.
  if (!failure->attempt([&] {
        variant->plan = std::make_unique<ExecutionPlan>(assembled, constants, settings);
      })) {
    variant->plan = std::make_unique<ExecutionPlan>(std::move(assembled), constants);
  }
  const std::lock_guard lock(mutex_);
  if (variants_.size() == kMostVariants) variants_.erase(variants_.begin());
  return variants_[key] = std::move(variant);
}

void attach_history(const Derivative& derivative,
                    const std::shared_ptr<const TraceSettings>& settings, const Tensors& inputs,
                    Tensors& outputs, c10::ArrayRef<c10::IValue> results,
                    const std::vector<uint64_t>& sequence_numbers) {
  if (derivative.stages.empty()) return attach_error(derivative, *settings, inputs, outputs);
  std::vector<NodePointer> nodes(derivative.stages.size());
  for (size_t i = nodes.size(); i-- > 0;) {
    const BackwardStage& stage = *derivative.stages[i];
    autograd::edge_list edges;
    edges.reserve(stage.targets.size());
    for (const BackwardStage::Target& target : stage.targets) {
      edges.push_back(target.stage ? autograd::Edge(nodes[*target.stage], target.index)
                                   : autograd::impl::gradient_edge(inputs[target.index]));
    }
    auto node = make_node<ReplayBackward>(std::move(edges), derivative.stages[i], settings,
                                          sequence_numbers);
    for (const at::Tensor& slot : stage.slots) node->add_input_metadata(slot);
    for (const size_t position : stage.saved) node->save(results[position].toTensor());
    for (const auto& [saved, is_input, index] : stage.version_checks) {
      node->add_version_check(saved, is_input ? inputs[index] : outputs[index]);
    }
    nodes[i] = std::move(node);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<BackwardStage::Target>& target = derivative.output_targets[i];
    if (!target || !target->stage) continue;
    autograd::impl::set_gradient_edge(outputs[i],
                                      autograd::Edge(nodes[*target->stage], target->index));
  }
}

}  // namespace opscope::replay
