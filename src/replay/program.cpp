#include "replay/program.h"

#include <ATen/core/LegacyTypeDispatch.h>

namespace opscope::replay {
namespace {

/// Where a stride is 0, the tensor is known not to vary.
at::Tensor restrided(at::Tensor tensor, const graph::Dimensions& strides) {
  const at::DimVector sizes(tensor.sizes());
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    if (strides[d] == 0 && sizes[d] > 1) tensor = tensor.slice(d, 0, 1);
  }
  return tensor.new_empty_strided(tensor.sizes(), strides).copy_(tensor).expand(sizes);
}

template <class T>
void prefetch(const T* object) {
  constexpr size_t kLine = 64;
  for (size_t offset = 0; object != nullptr && offset < sizeof(T); offset += kLine) {
    __builtin_prefetch(reinterpret_cast<const char*>(object) + offset);
  }
}

}  // namespace

Program::Program(graph::Graph graph, const Tensors& constants, graph::ShapeProfile* profile)
    : graph_(std::move(graph)), profile_(profile), registers_(graph_.values.size()) {
  Liveness later = {std::vector<bool>(graph_.values.size())};
  code_ = translate(graph_.body, later, graph::AliasDb(graph_), constants);
}

uint32_t Program::register_of(graph::ValueId value) {
  uint32_t& known = registers_[index_of(value)];
  if (known == 0) known = ++register_count_;
  return known - 1;
}

uint32_t Program::register_with(c10::IValue value) {
  initial_values_.emplace_back(register_count_, std::move(value));
  return register_count_++;
}

void Program::note_effects(Instruction& instruction, const graph::AliasDb& aliases) {
  const graph::Node& node = *instruction.node;
  for (const graph::Input& input : node.inputs) {
    if (!writes(input.access)) continue;
    for_each_value(input.operand, [&](graph::ValueId value) {
      if (aliases.is_external(value)) instruction.external_writes.push_back(register_of(value));
    });
  }
  if (node.effect != graph::Effect::kNone) {
    instruction.generators.emplace_back(at::kCPU);
    const auto add_device = [&](graph::ValueId value) {
      const std::string& device = graph_[value].type.device;
      if (!device.empty() && device != "cpu") instruction.generators.emplace_back(device);
    };
    for_each_value(node, add_device);
    std::ranges::for_each(node.outputs, add_device);
  }
  instruction.has_effects = !instruction.external_writes.empty() || !instruction.generators.empty();
}

Program::Code Program::translate(const graph::Block& block, Liveness& later,
                                 const graph::AliasDb& aliases, const Tensors& constants) {
  static const std::unordered_map<std::string_view, OpCode> opcodes = {
      {graph::kGuard, OpCode::kGuard},     {graph::kGuardShape, OpCode::kGuardShape},
      {graph::kIf, OpCode::kIf},           {graph::kFusionGroup, OpCode::kFusion},
      {graph::kProfile, OpCode::kProfile}, {graph::kRestride, OpCode::kRestride}};
  const auto number = [&](graph::ValueId value) { return register_of(value); };
  Code code;
  for (const graph::ValueId input : block.parameters) code.parameters.push_back(number(input));
  for (const graph::Operand& result : block.results) {
    const auto* value = result.get<graph::ValueId>();
    if (value != nullptr) later.is_used[index_of(*value)] = true;
    code.results.push_back(value != nullptr
                               ? number(*value)
                               : register_with(from_literal(result, c10::NumberType::get())));
  }
  code.instructions.reserve(block.nodes.size());
  for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
    if (node->op == graph::kConstant) {
      initial_values_.emplace_back(number(node->outputs[0]),
                                   constants.at(node->at("id").as<int64_t>()));
      continue;
    }
    Instruction& instruction = code.instructions.emplace_back();
    instruction.node = &*node;
    instruction.precedes_guard = later.has_guard;
    const auto release_if_last = [&](graph::ValueId value) {
      if (!later.is_used[index_of(value)]) instruction.released.push_back(number(value));
      later.is_used[index_of(value)] = true;
    };
    for (const graph::ValueId output : node->outputs) {
      instruction.outputs.push_back(number(output));
      release_if_last(output);
    }
    if (node->op == graph::kIf) {
      Liveness other = later;
      instruction.blocks.push_back(translate(node->blocks[0], later, aliases, constants));
      instruction.blocks.push_back(translate(node->blocks[1], other, aliases, constants));
      later.has_guard |= other.has_guard;
      for (size_t i = 0; i < other.is_used.size(); ++i) {
        if (other.is_used[i]) later.is_used[i] = true;
      }
    } else if (node->op == graph::kFusionGroup) {
      instruction.fusion = std::make_unique<FusionCall>(graph_, *node, !later.has_nodes);
      instruction.blocks.push_back(translate(node->blocks[0], later, aliases, constants));
    }
    for_each_value(*node, release_if_last);
    // An operator without results is there to raise an error, which the function may catch.
    later.has_guard |= node->is_guard() || (node->outputs.empty() && !node->mutates());
    later.has_nodes = true;
    if (const auto opcode = opcodes.find(node->op); opcode != opcodes.end()) {
      instruction.opcode = opcode->second;
      for_each_value(*node, [&](graph::ValueId v) { instruction.inputs.push_back(number(v)); });
    } else {
      instruction.call.emplace(*node, number);
      note_effects(instruction, aliases);
      if (ViewCache::serves(*node)) {
        instruction.view = std::make_unique<ViewCache>();
        instruction.inputs = {number(node->at("self").as<graph::ValueId>())};
      }
    }
  }
  std::ranges::reverse(code.instructions);
  return code;
}

bool Program::run(Tensors inputs, RunState& run) const {
  const c10::impl::ExcludeDispatchKeyGuard below_autograd(
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset);
  InterpreterFrame frame = {Registers(register_count_), {}, run};
  frame.stack.reserve(16);
  for (const auto& [target, value] : initial_values_) frame.registers[target] = value;
  for (size_t i = 0; i < inputs.size(); ++i) {
    frame.registers[code_.parameters.at(i)] = std::move(inputs[i]);
  }
  if (!execute(code_, frame)) return false;
  run.results.reserve(code_.results.size());
  for (const uint32_t result : code_.results) run.results.push_back(frame.registers[result]);
  return true;
}

void Program::save_state(const Instruction& instruction, InterpreterFrame& frame) {
  UndoLog& undo = frame.run.undo;
  for (const at::Device device : instruction.generators) undo.save_generator(device);
  for (const uint32_t target : instruction.external_writes) {
    if (instruction.precedes_guard || frame.run.saves_all_writes) {
      undo.save(frame.registers[target].toTensor());
    } else {
      undo.mark_incomplete();
    }
  }
}

void Program::execute_view(const Instruction& instruction, InterpreterFrame& frame) {
  const at::Tensor& input = frame.registers[instruction.inputs[0]].toTensor();
  if (at::Tensor view = instruction.view->view_of(input); view.defined()) {
    frame.stack.emplace_back(std::move(view));
  } else {
    instruction.call->run(frame.registers, frame.stack);
    instruction.view->store(input, frame.stack[0].toTensor());
  }
}

bool Program::execute(const Code& code, InterpreterFrame& frame) const {
  for (const Instruction& instruction : code.instructions) {
    // What runs between two replays pushes the program out of the caches.
    if (const Instruction* next = &instruction + 1; next < &code.instructions.back()) {
      prefetch(next + 1);
      prefetch(next->view.get());
      prefetch(next->fusion.get());
    }
    if (frame.run.on_call) frame.run.on_call(instruction.node->origin.call);
    if (instruction.view && frame.may_skip_dispatcher) {
      execute_view(instruction, frame);
    } else if (instruction.call) {
      if (instruction.has_effects) save_state(instruction, frame);
      instruction.call->run(frame.registers, frame.stack);
    } else if (!execute_primitive(instruction, frame)) {
      return false;
    }
    if (frame.stack.size() != instruction.outputs.size()) {  // A custom operator's list.
      frame.run.failed_guard = *instruction.node;
      return false;
    }
    for (size_t i = 0; i < instruction.outputs.size(); ++i) {
      frame.registers[instruction.outputs[i]] = std::move(frame.stack[i]);
    }
    frame.stack.clear();
    for (const uint32_t unused : instruction.released) frame.registers[unused] = c10::IValue();
  }
  return true;
}

bool Program::execute_nested(const Code& code, const Instruction& owner,
                             InterpreterFrame& frame) const {
  for (size_t i = 0; i < code.parameters.size(); ++i) {
    frame.registers[code.parameters[i]] = frame.registers[owner.inputs[i]];
  }
  if (!execute(code, frame)) return false;
  for (const uint32_t result : code.results) frame.stack.push_back(frame.registers[result]);
  return true;
}

bool Program::execute_primitive(const Instruction& instruction, InterpreterFrame& frame) const {
  const graph::Node& node = *instruction.node;
  const c10::IValue& value = frame.registers[instruction.inputs.at(0)];
  const auto has_strides = [&] {
    return value.toTensor().strides().equals(node.at("strides").integers());
  };
  bool holds = true;
  switch (instruction.opcode) {
    case OpCode::kFusion:
      return instruction.fusion->run(frame.registers, instruction.inputs, frame.stack) ||
             execute_nested(instruction.blocks[0], instruction, frame);
    case OpCode::kIf:
      return execute_nested(instruction.blocks[value.toBool() ? 0 : 1], instruction, frame);
    case OpCode::kGuard:
      // An undefined tensor is a None too.
      holds =
          (type_of(value).kind == graph::TypeKind::kNone ? graph::Operand() : to_literal(value)) ==
          node.at("equals");
      break;
    case OpCode::kGuardShape: {
      const graph::Type seen = type_of(value);
      const graph::Type& traced = graph_[node.at("value").as<graph::ValueId>()].type;
      holds = seen.is_tensor() && seen.dtype == traced.dtype && seen.device == traced.device &&
              seen.shape() == node.at("sizes").integers() && has_strides();
      break;
    }
    case OpCode::kProfile: {
      graph::Type seen = type_of(value);
      // Below autograd, only the inputs know that they require a gradient.
      if (seen.requires_grad == false)
        seen.requires_grad = graph_[node.outputs[0]].type.requires_grad;
      profile_->record(node.at("slot").as<int64_t>(), seen);
      frame.stack.push_back(value);
      break;
    }
    default:
      frame.stack.push_back(
          has_strides() ? value : restrided(value.toTensor(), node.at("strides").integers()));
  }
  if (!holds) frame.run.failed_guard = node;
  return holds;
}

}  // namespace opscope::replay
