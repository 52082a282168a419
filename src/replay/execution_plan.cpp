#include "replay/execution_plan.h"

#include "graph/passes/common_subexpressions.h"
#include "graph/passes/constant_folding.h"
#include "graph/passes/dead_code.h"
#include "graph/passes/fusion.h"

namespace opscope::replay {
namespace {

/// For finding a faulty pass: leaves out those that OPSCOPE_SKIP_PASSES lists.
std::vector<graph::Pass> without_skipped(std::vector<graph::Pass> passes) {
  const char* listed = std::getenv("OPSCOPE_SKIP_PASSES");  // NOLINT(concurrency-mt-unsafe)
  if (listed == nullptr) return passes;
  const std::string list = c10::str(",", listed, ",");
  std::erase_if(passes, [&](const graph::Pass& pass) {
    return pass.name != "remove-profile" && list.find("," + pass.name + ",") != std::string::npos;
  });
  return passes;
}

}  // namespace

bool CompileFailure::attempt(c10::function_ref<void()> compile) {
  try {
    compile();
    return true;
  } catch (const std::filesystem::filesystem_error&) {
    throw;
  } catch (const std::exception& error) {
    std::call_once(once_, [&] { reason_ = "opscope failed to compile it: " + summary_of(error); });
    has_failed_ = true;
    return false;
  }
}

std::optional<FallbackReason> CompileFailure::fallback() const {
  return has_failed_ ? std::optional(FallbackReason{reason_}) : std::nullopt;
}

ExecutionPlan::ExecutionPlan(graph::Graph trace, const Tensors& constants)
    : profile_(0), program_(std::make_shared<Program>(std::move(trace), constants)) {}

ExecutionPlan::ExecutionPlan(graph::Graph trace, Tensors constants,
                             std::shared_ptr<const TraceSettings> settings)
    : settings_(std::move(settings)),
      constants_(std::move(constants)),
      profile_(settings_->profile_runs) {
  const graph::Evaluator evaluator = std::bind_front(&ExecutionPlan::evaluate, this);
  std::vector<graph::Pass> passes = {{"dead-code", graph::eliminate_dead_code}};
  if (settings_->optimize) {
    passes.push_back({"common-subexpressions", graph::eliminate_common_subexpressions});
    passes.push_back({"constant-folding", [&](graph::Graph& g) { fold_constants(g, evaluator); }});
    passes.push_back({"dead-code", graph::eliminate_dead_code});
  }
  if (settings_->profile_runs > 0) {
    passes.push_back({"insert-profile", [&](graph::Graph& g) { profile_.insert_nodes(g); }});
  } else if (settings_->optimize) {
    passes.push_back({"fusion", graph::fuse_elementwise});
  }
  compile(trace, without_skipped(passes), settings_->callbacks);
  release_unused_constants(trace);
  program_ = std::make_shared<Program>(std::move(trace), constants_, &profile_);
}

void ExecutionPlan::count_run(CompileFailure& failure) {
  if (profile_.finish_run()) failure.attempt([&] { end_profiling(); });
}

void ExecutionPlan::end_profiling() {
  std::vector<graph::Pass> passes = {
      {"remove-profile", [&](graph::Graph& g) { profile_.remove_nodes(g); }}};
  if (settings_->optimize) passes.push_back({"fusion", graph::fuse_elementwise});
  graph::Graph profiled = program()->graph();
  compile(profiled, without_skipped(passes), settings_->callbacks);
  auto finished = std::make_shared<const Program>(std::move(profiled), constants_);
  const std::lock_guard lock(mutex_);
  program_.swap(finished);
}

std::shared_ptr<const Program> ExecutionPlan::program() const {
  const std::lock_guard lock(mutex_);
  return program_;
}

graph::Graph ExecutionPlan::graph() const {
  graph::Graph copy = program()->graph();
  profile_.remove_nodes(copy);
  return copy;
}

std::vector<graph::Operand> ExecutionPlan::evaluate(const graph::Node& node,
                                                    std::span<const int64_t> ids) {
  const c10::impl::ExcludeDispatchKeyGuard below_autograd(
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset);
  Registers registers;
  size_t next = 0;
  std::unordered_map<graph::ValueId, uint32_t> numbers;
  for_each_value(node, [&](graph::ValueId value) {
    numbers[value] = registers.size();
    registers.emplace_back(constants_.at(ids[next++]));
  });
  torch::jit::Stack stack;
  OperatorCall(node, [&](graph::ValueId value) { return numbers.at(value); }).run(registers, stack);
  std::vector<graph::Operand> results;
  for (const c10::IValue& result : stack) {
    if (result.isTensor()) {
      results.emplace_back().content = static_cast<int64_t>(constants_.size());
      constants_.push_back(result.toTensor());
    } else {
      results.push_back(to_literal(result).value_or(graph::Operand()));
    }
  }
  return results;
}

void ExecutionPlan::release_unused_constants(const graph::Graph& graph) {
  Tensors kept(constants_.size());
  for_each_node(graph.body, [&](const graph::Node& node) {
    if (node.op != graph::kConstant) return;
    const int64_t id = node.at("id").as<int64_t>();
    kept.at(id) = constants_.at(id);
  });
  constants_ = std::move(kept);
}

}  // namespace opscope::replay
