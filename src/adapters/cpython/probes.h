// Observes calls of a few Python functions, most of them torch's. Use it under the GIL.
//
// A probe replaces the function object's vectorcall slot, the C pointer through which CPython
// enters it. The function, its code and its class stay the same objects, so Dynamo's guards, fx,
// pickle and tracebacks see nothing, and a call costs no Python frame. Python 3.11 skips the slot
// when Python code calls a function directly with plain arguments; every function probed here is
// reached through a type slot or `f(*args)`, which always use it.
#pragma once

#include <Python.h>

#include <cstdint>
#include <string_view>

#include "adapters/cpython/compiled_region.h"

namespace opscope::cpython {

enum class Probe : uint8_t {
  kModuleCall,       // Module._wrapped_call_impl
  kModuleCallImpl,   // Module._call_impl, for `module.__call__(x)` on Python 3.11
  kOptimizerStep,    // The function that torch wraps as an optimizer's `step`
  kBackward,         // torch.autograd.graph._engine_run_backward
  kDataWait,         // A DataLoader iterator's `__next__`
  kDataFetch,        // A dataset fetcher's `fetch`
  kDataWorker,       // The main function of a DataLoader's worker process
  kExport,           // torch.export.export
  kExportedForward,  // Runs the function that its attribute kCopyWithSpans holds, while recording.
  kThread,           // Thread._bootstrap
  kLoader,           // DataLoader.__iter__
  kConstructor,      // The `__init__` of an object whose line a finding may name
  kFormatStack,      // What anomaly mode calls for each node that autograd makes
};

inline constexpr const char* kCopyWithSpans = "_opscope_copy_with_spans";

/// Probes stay for the life of the process; while nothing records they only pass the call on.
/// False if `function` is not a Python function.
bool install_probe(PyObject* function, Probe probe);

/// Calls `function(*args, **kwargs)` as a span of `module`'s method, unless it is in one already.
/// An empty name stands for forward.
PyObject* call_method(PyObject* module, const char* method, PyObject* function, PyObject* args,
                      PyObject* kwargs);

/// Calls the function that runs a graph of Dynamo's, as a region.
PyObject* call_region(CompiledRegion& region, PyObject* function, PyObject* const* args,
                      size_t count);
/// Around a call of what torch.compile returned.
void begin_compiled_call();
void end_compiled_call();

/// A trace has replayed the calls of modules, of which this was the first.
void replay_returned(PyObject* module, uint64_t start_ticks);

/// It gets each GraphModule before its first recorded call. The other is Dynamo's function of that
/// name. Both must stay alive.
void set_graph_module_observer(PyObject* function, PyObject* get_eval_frame_callback);

/// Whether Dynamo would compile any Python that this thread runs now.
bool is_evaluated_by_compiler();

void begin_compile_phase(const void* key, std::string_view name);
void end_compile_phase(const void* key);

/// The garbage collector starts or stops.
void gc_callback(bool begins);

}  // namespace opscope::cpython
