#include "replay/entry.h"

#include <ATen/autocast_mode.h>

#include "graph/paths.h"
#include "replay/stopwatch.h"

namespace opscope::replay {

Entry::Entry(const Signature& signature, Refusal why)
    : key(signature.key()), family(signature.family()), refusal(std::move(why)) {}

Entry::Entry(Call& call, const std::shared_ptr<const Settings>& settings, const std::string& reason,
             const Entry* base, const Tensors& inputs)
    : key(call.signature.key()),
      family(call.signature.family()),
      constants(base != nullptr ? base->constants : std::make_shared<Constants>()) {
  if (base != nullptr) {
    paths = base->paths;
    failure = base->failure;
    calls = base->calls;
    assumptions_ = base->assumptions_;
    input_names_ = base->input_names_;
    captured_ = base->captured_;
    pinned_ = base->pinned_;
    offsets_ = base->offsets_;
  }
  const graph::Reporting& reporting = settings->reporting;
  const graph::Phase whole(reporting, "opscope.trace");
  if (reporting.describe) reporting.describe(settings->name, reason);
  try {
    trace(call, *settings, base != nullptr ? inputs : call.signature.tensors());
  } catch (const std::exception& error) {
    if (reporting.fail) reporting.fail(error.what());
    throw;
  }
  if (!refusal && !failure->attempt(
                      [&] { plan = std::make_shared<Plan>(joined, constants->all(), settings); })) {
    refusal = failure->refusal();
  }
  if (!refusal) return;
  if (refusal->source.empty()) refusal->source = call.source();
  paths.clear();
  captured_.clear();
  offsets_.clear();
}

void Entry::trace(Call& call, const Settings& settings, const Tensors& inputs) {
  const graph::Phase phase(settings.reporting, "tracing");
  const Stopwatch stopwatch(settings, "tracing", inputs);
  at::autocast::clear_cache();  // Or a weight's cast from an earlier call would stand in for it.
  {
    Tracer tracer(*constants, calls, [&] { return call.source(); });
    Edges edges;
    for (const at::Tensor& input : inputs) {
      tracer.add_external(input);
      edges.push_back(edge_of(input));
    }
    Observation seen;
    {
      const Tracer::Activation tracing(tracer);
      seen = call.observe(tracer);
      tracer.end_forward();
    }
    if (seen.assumptions) assumptions_.push_back(seen.assumptions);
    try {
      if (!tracer.refusal) add_path(tracer, seen, std::move(edges), call.signature, settings);
    } catch (Refusal& why) {
      tracer.refuse(std::move(why));
    } catch (const std::exception& error) {
      tracer.refuse("tracing failed: " + summary_of(error));
    }
    refusal = tracer.refusal;
  }
  if (!refusal && std::ranges::any_of(captured_, [](auto& c) { return c.tensor.expired(); })) {
    refusal = {
        "it uses a tensor that was made without an operator, or by another thread", {}, true};
  }
}

void Entry::add_path(Tracer& tracer, Observation& seen, Edges edges, const Signature& signature,
                     const Settings& settings) {
  auto path = std::make_shared<Path>(tracer, seen.outputs, std::move(edges), settings);
  const size_t argument_count = signature.tensors().size();
  if (tracer.depends_on_offsets) offsets_.clear();
  for (size_t i = 0; i < tracer.externals.size(); ++i) {
    const Tracer::External& external = tracer.externals[i];
    const Observation::Named& named = seen.tensors[external.tensor.unsafeGetTensorImpl()];
    if (i < argument_count && named.is_state) pinned_.emplace_back(i, weaken(external.tensor));
    if (tracer.depends_on_offsets) offsets_.push_back(external.offset);
    if (i < input_names_.size()) {
      const bool is_also_argument = std::ranges::any_of(
          signature.tensors(), [&](const at::Tensor& t) { return t.is_same(external.tensor); });
      if (i >= argument_count && is_also_argument)
        throw Refusal{"an argument is also its own state"};
      continue;
    }
    input_names_.push_back(named.name);
    if (i >= argument_count) captured_.push_back({weaken(external.tensor), external.layout});
  }
  std::vector<std::string> modules;
  for (const ModuleCalls::Call& made : calls.all())
    modules.push_back(seen.module_paths[made.module]);
  path->label(settings.name, input_names_, modules, constants->all(), failure);
  path->structure = seen.structure;
  paths.push_back(path);
  std::vector<const graph::Graph*> traces;
  for (const auto& known : paths) traces.push_back(&known->graph());
  std::optional<graph::Graph> all = join_paths(traces, paths.size() > 1);
  if (!all) throw Refusal{"two calls ran different operators before any branch on a tensor"};
  joined = std::move(*all);
}

Assumptions::Verdict Entry::match(const Signature& signature, Tensors& inputs) const {
  using enum Assumptions::Verdict;
  for (const auto& assumed : assumptions_) {
    if (const auto verdict = assumed->check(); verdict != kHold) return verdict;
  }
  inputs.clear();
  inputs.reserve(signature.tensors().size() + captured_.size());
  inputs.assign(signature.tensors().begin(), signature.tensors().end());
  for (const auto& [position, tensor] : pinned_) {
    if (tensor._unsafe_get_target() != inputs[position].unsafeGetTensorImpl()) return kDiffer;
  }
  for (const Captured& captured : captured_) {
    const at::Tensor& tensor = inputs.emplace_back(captured.tensor.lock());
    if (!tensor.defined()) return kObsolete;
    if (!captured.layout.matches(tensor) || tensor._fw_grad(0).defined()) return kDiffer;
  }
  for (size_t i = 0; i < offsets_.size(); ++i) {
    if (inputs[i].storage_offset() != offsets_[i]) return kDiffer;
  }
  return std::ranges::all_of(paths, [&](auto& path) { return path->accepts(inputs); }) ? kHold
                                                                                       : kDiffer;
}

const Path& Entry::path_of(const Run& run) const {
  return *paths.at(paths.size() > 1 ? run.results.back().toInt() : 0);
}

graph::Graph Entry::forward_graph() const {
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
