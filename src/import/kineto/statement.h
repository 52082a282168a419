// Kineto's schema cannot say all that a recording knows. So each event that opscope exports from
// one also carries a statement: the model's own event, as a JSON array under args.opscope.
//
//   [type, step, [fields...]]
//
// The type is an index into Statement, and times count from the event's ts. The format grows only
// at the end of a list: a reader ignores fields that it does not know and defaults missing ones.
#pragma once

#include <string>
#include <variant>

#include "model/observer.h"

namespace opscope::kineto {

/// Raised when older readers would go wrong.
inline constexpr int64_t kStatementVersion = 1;
inline constexpr std::string_view kVersionKey = "opscopeVersion";

/// Signatures are stated before their spans, and remembered by their serial modulo this.
inline constexpr size_t kSignatureSlots = 4096;

/// Appended to the process's own.
struct Definitions {
  std::vector<std::string> names = {};
  std::vector<Module> modules = {};
  std::vector<Context> contexts = {};
};

/// Without its definitions. One comes before the process's events, and one after them.
struct Description {
  Process process;
  std::map<std::string, uint64_t> lost = {};
};

struct StatedSlice {
  Event event = {.kind = EventKind::kSlice};
};

struct StatedStep {
  Event event = {.kind = EventKind::kStep, .step_info = {}};
};

struct StatedWork {
  Event event;
};

struct StatedMemory {
  Event event = {.kind = EventKind::kMemory, .memory = {}};
};

struct CompilePhase {
  std::string name;
  uint32_t depth = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
};

struct Compilation {
  std::string function;
  std::string reason;
  std::string error;
  std::vector<std::string> graph_breaks;
  std::vector<CompilePhase> phases;  // In preorder. The first covers it all.
  uint32_t thread = 0;
  uint64_t step = 0;
};

struct SignedSpan {
  Event span;
  uint64_t signature = 0;  // A serial.
};

struct Inputs {
  ContextIndex root = kOutside;
  std::string shapes;
};

using Statement = std::variant<Definitions, Description, Signature, SignedSpan, StatedSlice,
                               StatedStep, StatedWork, StatedMemory, Compilation, Inputs>;

void append_statement(std::string& out, Statement statement, uint64_t step, int64_t origin_ns);

/// Takes valid, padded JSON. Nothing if it is no statement. Indices are not checked.
std::optional<Statement> parse_statement(std::string_view json, uint64_t& step, int64_t origin_ns);

}  // namespace opscope::kineto
