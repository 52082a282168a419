// The tracer's public C++ API.
#include <torch/nn/module.h>

#include <iostream>

#include "graph/text.h"
#include "opscope/trace.h"
#include "record/events.h"
#include "replay/function.h"

namespace opscope {
namespace {

using torch::nn::Module;
using Body = std::function<Tensors(const Tensors&)>;
/// For each of the function's results, its place among the distinct ones; none if it is undefined.
using ResultIndices = std::vector<std::optional<size_t>>;

/// The modes of a module and of those in it, and the addresses of their tensors.
class ModuleStateGuards : public replay::StateGuards {
 public:
  explicit ModuleStateGuards(const Module* module) : module_(module) {
    if (module != nullptr) add(*module);
  }

  [[nodiscard]] GuardResult check() const override {
    const ModuleStateGuards now(module_);
    if (now.addresses_ != addresses_) return GuardResult::kInvalidated;
    return now.modes_ == modes_ ? GuardResult::kPassed : GuardResult::kFailed;
  }

 private:
  void add(const Module& module) {
    modes_.push_back(module.is_training());
    addresses_.push_back(&module);
    for (const Tensors& tensors : {module.parameters(false), module.buffers(false)}) {
      for (const at::Tensor& tensor : tensors) addresses_.push_back(tensor.unsafeGetTensorImpl());
    }
    for (const auto& child : module.children()) add(*child);
  }

  const Module* module_;
  std::vector<bool> modes_;
  std::vector<const void*> addresses_;
};

ResultIndices distinct_of(const Tensors& all, Tensors& distinct) {
  ResultIndices indices;
  for (const at::Tensor& tensor : all) {
    std::optional<size_t>& index = indices.emplace_back();
    if (!tensor.defined()) continue;
    index = std::ranges::find_if(distinct, [&](const at::Tensor& t) { return t.is_same(tensor); }) -
            distinct.begin();
    if (index == distinct.size()) distinct.push_back(tensor);
  }
  return indices;
}

class NativeCall : public replay::FrontEndCall {
 public:
  NativeCall(const Body& body, const Module* module, const Tensors& inputs)
      : body_(body), module_(module), inputs_(inputs) {
    for (const at::Tensor& input : inputs) {
      if (!input.defined()) {
        signature.add('N');
      } else if (replay::is_plain(input)) {
        signature.add_tensor(input);
      } else {
        unsupported_reason = "an argument is a sparse, nested, quantized, dual or meta tensor";
      }
    }
    signature.finish();
  }

  void run() override { result = body_(inputs_); }

  replay::TracedCall run_traced(replay::Tracer& tracer) override {
    replay::TracedCall seen;
    seen.guards = std::make_shared<ModuleStateGuards>(module_);
    run();
    if (seen.guards->check() != replay::StateGuards::GuardResult::kPassed) {
      tracer.fall_back(
          replay::FallbackReason{"it changes its module's mode, tensors or submodules", {}, true});
    }
    seen.structure = std::make_shared<ResultIndices>(distinct_of(result, seen.outputs));
    for (size_t i = 0; i < inputs_.size(); ++i) {
      seen.tensors[inputs_[i].unsafeGetTensorImpl()] = {"input." + std::to_string(i)};
    }
    if (module_ == nullptr) return seen;
    for (const auto& named : {module_->named_parameters(), module_->named_buffers()}) {
      for (const auto& item : named) seen.tensors[item->unsafeGetTensorImpl()] = {item.key(), true};
    }
    return seen;
  }

  void finish(const void* structure, Tensors outputs) override {
    for (const std::optional<size_t> index : *static_cast<const ResultIndices*>(structure)) {
      result.push_back(index ? outputs[*index] : at::Tensor());
    }
  }

  std::optional<Tensors> outputs_like(const void* structure) override {
    Tensors distinct;
    if (distinct_of(result, distinct) != *static_cast<const ResultIndices*>(structure))
      return std::nullopt;
    return distinct;
  }

  std::string source() override { return {}; }

  Tensors result;

 private:
  const Body& body_;
  const Module* module_;
  const Tensors& inputs_;
};

replay::TraceSettings settings_from(const TraceOptions& options) {
  graph::CompileCallbacks callbacks = {
      options.dump,
      [](const std::string& line) { std::cout << line + "\n"
                                              << std::flush; },
      record::begin_compile_phase,
      [](const std::string& function, const std::string& reason) {
        record::note_compilation(format::Note::kFunction, function);
        if (!reason.empty()) record::note_compilation(format::Note::kReason, reason);
      },
      [](const std::string& error) { record::note_compilation(format::Note::kError, error); },
      record::end_span};
  if (!options.time) callbacks.print = nullptr;
  return {options.name,         options.optimize,   options.check,       options.nderivs,
          options.profile_runs, options.cache_size, std::move(callbacks)};
}

}  // namespace

struct Traced::State {
  State(Body body, const TraceOptions& options)
      : body(std::move(body)), options(options), function(settings_from(options)) {}

  Body body;
  TraceOptions options;
  replay::Function function;
};

Traced::Traced(Body function, const TraceOptions& options)
    : state_(std::make_unique<State>(std::move(function), options)) {}
Traced::Traced(Traced&&) noexcept = default;
Traced& Traced::operator=(Traced&&) noexcept = default;
Traced::~Traced() = default;

Tensors Traced::operator()(const Tensors& inputs) const {
  if (!state_->options.enabled) return state_->body(inputs);
  NativeCall call(state_->body, state_->options.module, inputs);
  state_->function.call(call);
  return std::move(call.result);
}

std::string Traced::graph_for(const Tensors& inputs) const {
  if (!state_->options.enabled) throw graph::GraphError("there is no graph unless it is enabled");
  NativeCall call(state_->body, state_->options.module, inputs);
  return to_text(state_->function.graphs_for(call).shown);
}

uint64_t Traced::replays() const { return state_->function.replays(); }

std::vector<Fallback> Traced::fallbacks() const {
  std::vector<Fallback> all;
  for (const auto& fallback : state_->function.fallbacks()) {
    all.push_back({fallback.reason, fallback.calls});
  }
  return all;
}

}  // namespace opscope
