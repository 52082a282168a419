// The executor: a graph as instructions over registers. Any number of threads may run one at once.
#pragma once

#include <memory>

#include "graph/alias_db.h"
#include "graph/passes/shape_profile.h"
#include "replay/fusion_call.h"
#include "replay/operator_call.h"
#include "replay/undo_log.h"
#include "replay/view_cache.h"

namespace opscope::replay {

/// What one run is told, and what it leaves behind.
struct RunState {
  /// Is told the module call of the nodes that come next. Set only while recording.
  std::function<void(uint32_t call)> on_call = {};
  /// Otherwise writes are saved only where a guard may follow.
  bool saves_all_writes = false;

  UndoLog undo = {};
  std::optional<graph::Node> failed_guard = {};
  std::vector<c10::IValue> results = {};
};

class Program {
 public:
  /// `profile` takes what the graph's prim::Profile nodes see.
  Program(graph::Graph graph, const Tensors& constants, graph::ShapeProfile* profile = nullptr);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  /// Runs below autograd: it records no history, and changes no tensor's version. False if a guard
  /// failed, in which case `run.undo` is complete.
  bool run(Tensors inputs, RunState& run) const;

  [[nodiscard]] const graph::Graph& graph() const { return graph_; }

 private:
  enum class OpCode : uint8_t { kOperator, kGuard, kGuardShape, kIf, kFusion, kProfile, kRestride };
  struct Instruction;
  struct Code {
    std::vector<uint32_t> parameters;
    std::vector<Instruction> instructions;
    std::vector<uint32_t> results;
  };
  struct Instruction {
    OpCode opcode = OpCode::kOperator;
    bool has_effects = false;
    bool precedes_guard = false;
    const graph::Node* node = nullptr;
    c10::SmallVector<uint32_t, 4> outputs;
    c10::SmallVector<uint32_t, 4> released;  // Not used again.
    std::optional<OperatorCall> call;
    c10::SmallVector<uint32_t, 4> inputs;  // Of a prim:: node or a view.
    std::vector<uint32_t> external_writes;
    std::vector<at::Device> generators;
    std::unique_ptr<FusionCall> fusion;
    std::unique_ptr<ViewCache> view;
    std::vector<Code> blocks;
  };
  struct InterpreterFrame {
    Registers registers;
    torch::jit::Stack stack;
    RunState& run;
    bool may_skip_dispatcher = ViewCache::may_skip_dispatcher();
  };
  /// What comes after the point that translation, which goes backwards, has reached.
  struct Liveness {
    std::vector<bool> is_used;
    bool has_guard = false;
    bool has_nodes = false;
  };

  uint32_t register_of(graph::ValueId value);
  uint32_t register_with(c10::IValue value);
  Code translate(const graph::Block& block, Liveness& later, const graph::AliasDb& aliases,
                 const Tensors& constants);
  void note_effects(Instruction& instruction, const graph::AliasDb& aliases);

  bool execute(const Code& code, InterpreterFrame& frame) const;
  bool execute_primitive(const Instruction& instruction, InterpreterFrame& frame) const;
  bool execute_nested(const Code& code, const Instruction& owner, InterpreterFrame& frame) const;
  static void execute_view(const Instruction& instruction, InterpreterFrame& frame);
  static void save_state(const Instruction& instruction, InterpreterFrame& frame);

  graph::Graph graph_;
  graph::ShapeProfile* profile_;
  std::vector<uint32_t> registers_;  // Of each value, plus one.
  uint32_t register_count_ = 0;
  std::vector<std::pair<uint32_t, c10::IValue>> initial_values_;  // Constants and literal results.
  Code code_;
};

}  // namespace opscope::replay
