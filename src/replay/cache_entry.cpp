#include "replay/cache_entry.h"

#include <ATen/autocast_mode.h>

#include "graph/paths.h"
#include "replay/scoped_timer.h"

namespace opscope::replay {
namespace {

// A node is held as traced, as joined, as compiled and as an instruction.
size_t estimate_bytes(const graph::Graph& graph,
                      const std::vector<std::shared_ptr<const Path>>& paths,
                      const Tensors& constants) {
  constexpr size_t kBytesOfNode = 7 << 10U;
  constexpr size_t kTimesWithBackward = 4;
  size_t bytes = 0;
  for_each_node(graph.body, [&](const graph::Node& /*node*/) { bytes += kBytesOfNode; });
  if (std::ranges::any_of(paths, &Path::is_differentiable)) bytes *= kTimesWithBackward;
  for (const at::Tensor& constant : constants) bytes += constant.defined() ? constant.nbytes() : 0;
  return bytes;
}

}  // namespace

CacheEntry::CacheEntry(const CallSignature& signature, FallbackReason why)
    : key(signature.key()),
      key_without_sizes(signature.key_without_sizes()),
      fallback(std::move(why)) {}

CacheEntry::CacheEntry(FrontEndCall& call, const std::shared_ptr<const TraceSettings>& settings,
                       const std::string& reason, const CacheEntry* base, const Tensors& inputs)
    : key(call.signature.key()),
      key_without_sizes(call.signature.key_without_sizes()),
      constants(base != nullptr ? base->constants : std::make_shared<Constants>()) {
  if (base != nullptr) {
    paths = base->paths;
    failure = base->failure;
    calls = base->calls;
    guards_ = base->guards_;
    input_names_ = base->input_names_;
    captured_ = base->captured_;
    state_arguments_ = base->state_arguments_;
    offsets_ = base->offsets_;
  }
  const graph::CompileCallbacks& callbacks = settings->callbacks;
  const graph::CompilePhase whole(callbacks, "opscope.trace");
  if (callbacks.describe) callbacks.describe(settings->name, reason);
  try {
    trace(call, *settings, base != nullptr ? inputs : call.signature.tensors());
  } catch (const std::exception& error) {
    if (callbacks.fail) callbacks.fail(error.what());
    throw;
  }
  if (!fallback && !failure->attempt([&] {
        plan = std::make_shared<ExecutionPlan>(joined, constants->all(), settings);
      })) {
    fallback = failure->fallback();
  }
  if (!fallback) {
    bytes = estimate_bytes(joined, paths, plan->constants());
    return;
  }
  if (fallback->source.empty()) fallback->source = call.source();
  paths.clear();
  captured_.clear();
  offsets_.clear();
}

void CacheEntry::trace(FrontEndCall& call, const TraceSettings& settings, const Tensors& inputs) {
  const graph::CompilePhase phase(settings.callbacks, "tracing");
  const ScopedTimer timer(settings, "tracing", inputs);
  at::autocast::clear_cache();  // Or a weight's cast from an earlier call would be used for it.
  {
    Tracer tracer(*constants, calls, [&] { return call.source(); });
    Edges edges;
    for (const at::Tensor& input : inputs) {
      tracer.add_external(input);
      edges.push_back(edge_of(input));
    }
    TracedCall seen;
    {
      const Tracer::TracingScope tracing(tracer);
      seen = call.run_traced(tracer);
      tracer.end_forward();
    }
    if (seen.guards) guards_.push_back(seen.guards);
    try {
      if (!tracer.fallback) add_path(tracer, seen, std::move(edges), call.signature, settings);
    } catch (FallbackReason& why) {
      tracer.fall_back(std::move(why));
    } catch (const std::exception& error) {
      tracer.fall_back("tracing failed: " + summary_of(error));
    }
    fallback = tracer.fallback;
  }
  if (!fallback && std::ranges::any_of(captured_, [](auto& c) { return c.tensor.expired(); })) {
    fallback = {
        "it uses a tensor that was made without an operator, or by another thread", {}, true};
  }
}

void CacheEntry::add_path(Tracer& tracer, TracedCall& seen, Edges edges,
                          const CallSignature& signature, const TraceSettings& settings) {
  auto path = std::make_shared<Path>(tracer, seen.outputs, std::move(edges), settings);
  const size_t argument_count = signature.tensors().size();
  if (tracer.depends_on_offsets) offsets_.clear();
  for (size_t i = 0; i < tracer.externals.size(); ++i) {
    const Tracer::External& external = tracer.externals[i];
    const TracedCall::TensorName& named = seen.tensors[external.tensor.unsafeGetTensorImpl()];
    if (i < argument_count && named.is_state)
      state_arguments_.emplace_back(i, weak_reference_to(external.tensor));
    if (tracer.depends_on_offsets) offsets_.push_back(external.offset);
    if (i < input_names_.size()) {
      const bool is_also_argument = std::ranges::any_of(
          signature.tensors(), [&](const at::Tensor& t) { return t.is_same(external.tensor); });
      if (i >= argument_count && is_also_argument)
        throw FallbackReason{"an argument is also its own state"};
      continue;
    }
    input_names_.push_back(named.name);
    if (i >= argument_count)
      captured_.push_back({weak_reference_to(external.tensor), external.metadata});
  }
  std::vector<std::string> modules;
  for (const ModuleCalls::ModuleCall& made : calls.all())
    modules.push_back(seen.module_paths[made.module]);
  path->label(settings.name, input_names_, modules, constants->all(), failure);
  path->structure = seen.structure;
  paths.push_back(path);
  std::vector<const graph::Graph*> traces;
  for (const auto& known : paths) traces.push_back(&known->graph());
  std::optional<graph::Graph> all = join_paths(traces, paths.size() > 1);
  if (!all) throw FallbackReason{"two calls ran different operators before any branch on a tensor"};
  joined = std::move(*all);
}

StateGuards::GuardResult CacheEntry::match(const CallSignature& signature, Tensors& inputs) const {
  using enum StateGuards::GuardResult;
  for (const auto& guards : guards_) {
    if (const auto result = guards->check(); result != kPassed) return result;
  }
  inputs.clear();
  inputs.reserve(signature.tensors().size() + captured_.size());
  inputs.assign(signature.tensors().begin(), signature.tensors().end());
  for (const auto& [position, tensor] : state_arguments_) {
    if (tensor._unsafe_get_target() != inputs[position].unsafeGetTensorImpl()) return kFailed;
  }
  for (const Captured& captured : captured_) {
    const at::Tensor& tensor = inputs.emplace_back(captured.tensor.lock());
    if (!tensor.defined()) return kInvalidated;
    if (!captured.metadata.matches(tensor) || tensor._fw_grad(0).defined()) return kFailed;
  }
  for (size_t i = 0; i < offsets_.size(); ++i) {
    if (inputs[i].storage_offset() != offsets_[i]) return kFailed;
  }
  return std::ranges::all_of(paths, [&](auto& path) { return path->accepts(inputs); }) ? kPassed
                                                                                       : kFailed;
}

std::string CacheEntry::varying_dimensions(const CallSignature& signature) const {
  for (size_t i = 0; i < signature.tensors().size(); ++i) {
    const graph::Value& traced = joined[joined.body.parameters.at(i)];
    const graph::Dimensions sizes = traced.type.shape();
    for (size_t d = sizes.size(); d-- > 0;) {
      if (sizes[d] != signature.tensors()[i].sizes()[d]) {
        return c10::str("dimension ", d, " of ", traced.name);
      }
    }
  }
  return {};
}

const Path& CacheEntry::path_of(const RunState& run) const {
  return *paths.at(paths.size() > 1 ? run.results.back().toInt() : 0);
}

graph::Graph CacheEntry::forward_graph() const {
  std::vector<graph::Graph> copies;
  std::vector<const graph::Graph*> traces;
  copies.reserve(paths.size());
  for (const auto& path : paths) {
    copies.emplace_back(path->graph()).body.results.resize(path->output_count());
    traces.push_back(&copies.back());
  }
  return join_paths(traces, false).value_or(joined);
}

}  // namespace opscope::replay
