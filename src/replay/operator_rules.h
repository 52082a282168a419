// What the tracer must know of an operator, beyond what its schema says.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "graph/ir.h"

namespace opscope::replay {

enum class OperatorHandling : uint8_t {
  kRecord,
  kDecompose,    // Record what it calls, as autograd does.
  kIgnore,       // It only tells a profiler something.
  kUnsupported,  // A replay of it could be wrong.
};

/// `keys` are those that the dispatcher has yet to visit.
OperatorHandling handling_of(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                             c10::ArrayRef<c10::IValue> arguments);

/// For a node whose inputs are filled in: sets its effect, and marks the inputs that it writes.
void mark_effects(const c10::OperatorHandle& op, graph::Node& node);

/// Whether the sizes of its results may depend on the contents of its inputs.
bool has_varying_sizes(const c10::OperatorHandle& op, const graph::Node& node,
                       const graph::Graph& graph);

/// What a new tensor holds, if it is one that an extension is likely to fill through its address.
enum class InitialContents : uint8_t { kComputed, kUninitialized, kDefault };
InitialContents initial_contents_of(const graph::Node& node);

/// Whether it depends on the contents of the inputs that it only reads.
bool reads_contents(const graph::Node& node);

/// Whether it addresses its input's memory from the start, whatever the input's offset.
bool ignores_offset(const graph::Node& node);

}  // namespace opscope::replay
