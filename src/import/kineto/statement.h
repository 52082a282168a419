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

#include "model/model.h"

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
};

struct SignedSpan {
  Span span;
  uint64_t signature = 0;  // A serial.
};

struct Inputs {
  ContextIndex root = kOutside;
  std::string shapes;
};

using Statement = std::variant<Definitions, Description, Signature, SignedSpan, Slice, Step,
                               DeviceWork, MemoryChange, Compilation, Inputs>;

void append_statement(std::string& out, Statement statement, uint64_t step, int64_t origin_ns);

/// Takes valid, padded JSON. Nothing if it is no statement. Indices are not checked.
std::optional<Statement> parse_statement(std::string_view json, uint64_t& step, int64_t origin_ns);

}  // namespace opscope::kineto
