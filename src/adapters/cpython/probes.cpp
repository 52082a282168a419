#include "adapters/cpython/probes.h"

#include <unistd.h>

#include <cstring>
#include <utility>

#include "adapters/cpython/frames.h"
#include "adapters/cpython/module_registry.h"
#include "adapters/cpython/out_of_memory.h"
#include "adapters/cpython/root_calls.h"
#include "adapters/cpython/sampling.h"
#include "adapters/cpython/settings.h"
#include "record/events.h"
#include "record/recorder.h"

// A daemon thread that wakes during interpreter shutdown is unwound through these frames, so none
// of them may be noexcept or hold an object with a destructor across the call.

namespace opscope::cpython {
namespace {

using format::Phase;
using record::Recorder;

struct ThreadCallState {
  PyObject* module;    // The innermost running module.
  PyObject* entering;  // A module between its _wrapped_call_impl and its _call_impl.
  const char* method;  // Of `module`; null for forward.
  bool is_nested;      // In a module's call, in backward or in loading data.
  bool in_optimizer;
  uint16_t compile_phases;
  bool in_region;  // And in no module that its graph has called.
};

/// The outermost call of what torch.compile returned.
struct CompiledCall {
  uint32_t depth;
  uint64_t start_ticks;
  PyObject* first_root;  // Of its regions that ran in no module. It is a reference.
};

thread_local ThreadCallState t_call_state;
thread_local CompiledCall t_compiled_call;
vectorcallfunc g_call_function = nullptr;  // CPython's own entry to Python functions.
PyObject* g_observe_graph_module = nullptr;
PyObject* g_get_eval_frame_callback = nullptr;
bool g_is_data_worker = false;

/// Autograd's thread for a device runs a backward pass that another thread has begun.
bool is_nested(const ThreadCallState& state) {
  return state.is_nested || record::is_in_backward_pass();
}

PyObject* self_of(PyObject* const* args, size_t nargsf) {
  return PyVectorcall_NARGS(nargsf) > 0 ? args[0] : nullptr;
}

/// Dynamo wraps a graph in an OptimizedModule, and each part that DDP cuts in a WrapperModule.
bool is_compilers_module(PyObject* module) {
  for (PyTypeObject* type = Py_TYPE(module); type != nullptr; type = type->tp_base) {
    const std::string_view name = type->tp_name;
    if (name == "GraphModule" || name == "OptimizedModule" || name == "WrapperModule") return true;
  }
  return false;
}

[[gnu::cold]] void observe_graph_module(PyObject* module) {
  if (g_observe_graph_module == nullptr || is_evaluated_by_compiler()) return;
  PyObject* result = PyObject_CallOneArg(g_observe_graph_module, module);
  if (result == nullptr) PyErr_WriteUnraisable(module);
  Py_XDECREF(result);
}

/// Calls the function inside the module's span. `outer_call` is null for a nested call.
[[gnu::always_inline]] inline PyObject* call_in_span(PyObject* function, PyObject* const* args,
                                                     size_t nargsf, PyObject* names,
                                                     OuterCall* outer_call) {
  ThreadCallState& state = t_call_state;
  const ThreadCallState outer = state;
  const bool recorded = Recorder::is_active() && record::wants_modules();
  if (outer_call != nullptr) record::begin_forward(&outer);
  if (recorded) {
    const record::ShortTimer timer = record::time_module();
    ModuleRegistry& registry = ModuleRegistry::get();
    const record::ModuleId id = registry.id_of(args[0], outer.module);
    if (registry.is_new_graph_module(args[0])) [[unlikely]] {
      observe_graph_module(args[0]);
    }
    record::begin_module(&outer, id, timer);
  }
  if (outer_call != nullptr) {
    const auto count =
        PyVectorcall_NARGS(nargsf) + (names != nullptr ? PyTuple_GET_SIZE(names) : 0);
    note_arguments(*outer_call, {args + 1, args + count}, names);
  }
  state = {args[0], args[0], nullptr, true, outer.in_optimizer, 0, false};
  PyObject* result = g_call_function(function, args, nargsf, names);
  state = outer;
  if (result == nullptr) [[unlikely]] {
    note_raised_exception();
  }
  if (recorded || outer_call != nullptr) record::end_span(&outer);
  return result;
}

PyObject* call_export(PyObject* function, PyObject* const* args, size_t nargsf, PyObject* names) {
  const char key = 0;
  begin_compile_phase(&key, "torch.export");
  PyObject* result = g_call_function(function, args, nargsf, names);
  end_compile_phase(&key);
  return result;
}

[[gnu::noinline]] PyObject* call_outer_module(PyObject* function, PyObject* const* args,
                                              size_t nargsf, PyObject* names) {
  if (!describe_once(SettingsOf::kModel, args[0])) return nullptr;
  const record::ShortTimer timer(record::Clock::get().kind, true);
  OuterCall call = begin_outer_call(args[0], t_call_state.module, !t_call_state.in_optimizer);
  record::add_timing(format::Cost::kRootCall, timer);
  // Python 3.11 passes over the probe on export itself if the program imported it by name.
  if (call.is_exporting) return call_export(function, args, nargsf, names);
  PyObject* result = call_in_span(function, args, nargsf, names, &call);
  end_outer_call(call);
  return result;
}

[[gnu::hot]] PyObject* call_module(PyObject* function, PyObject* const* args, size_t nargsf,
                                   PyObject* names) {
  const ThreadCallState& state = t_call_state;
  // A compiler calls modules on fake tensors, and runs its graph as a module of its own.
  if (self_of(args, nargsf) == nullptr || state.compile_phases != 0 ||
      (state.in_region && is_compilers_module(args[0]))) {
    return g_call_function(function, args, nargsf, names);
  }
  if (Recorder::is_active() && !is_nested(state) && !g_is_data_worker) {
    return call_outer_module(function, args, nargsf, names);
  }
  return call_in_span(function, args, nargsf, names, nullptr);
}

[[gnu::hot]] PyObject* call_module_impl(PyObject* function, PyObject* const* args, size_t nargsf,
                                        PyObject* names) {
  const bool has_span = std::exchange(t_call_state.entering, nullptr) == self_of(args, nargsf);
  if (has_span) return g_call_function(function, args, nargsf, names);
  return call_module(function, args, nargsf, names);
}

/// What a compiled function has run so far is one call of a model.
void end_compiled_root_call() {
  if (const Reference root{std::exchange(t_compiled_call.first_root, nullptr)}) {
    const uint64_t now_ticks = record::read_ticks(record::Clock::get().kind);
    replay_returned(root.get(), std::exchange(t_compiled_call.start_ticks, now_ticks));
  }
}

template <Phase kPhase>
PyObject* call_phase(PyObject* function, PyObject* const* args, size_t nargsf, PyObject* names) {
  ThreadCallState& state = t_call_state;
  const ThreadCallState outer = state;
  const bool recorded = Recorder::is_active();
  const bool is_outermost = recorded && !is_nested(outer);
  // A method that loads data or steps an optimizer is a training loop, and no one run of a model.
  const bool ends_method = is_outermost && kPhase != Phase::kBackward;
  if (ends_method) end_method_call();
  if (is_outermost) end_compiled_root_call();
  if (recorded && kPhase == Phase::kBackward) Recorder::get().note_training();
  if (recorded) record::begin_phase(&outer, kPhase);
  (kPhase == Phase::kOptimizer ? state.in_optimizer : state.is_nested) = true;
  PyObject* result = g_call_function(function, args, nargsf, names);
  state = outer;
  if (result == nullptr) note_raised_exception();
  if (ends_method) end_method_call();
  if (recorded) record::end_span(&outer);
  return result;
}

PyObject* call_optimizer(PyObject* function, PyObject* const* args, size_t nargsf,
                         PyObject* names) {
  if (!describe_once(SettingsOf::kOptimizer, self_of(args, nargsf))) return nullptr;
  PyObject* result = call_phase<Phase::kOptimizer>(function, args, nargsf, names);
  // An optimizer may call its base class's step, or that of another which it wraps.
  if (result != nullptr && !t_call_state.in_optimizer) {
    Recorder::get().optimizer_stepped(self_of(args, nargsf));
  }
  return result;
}

PyObject* call_loader(PyObject* function, PyObject* const* args, size_t nargsf, PyObject* names) {
  if (!describe_once(SettingsOf::kLoader, self_of(args, nargsf))) return nullptr;
  return call_phase<Phase::kDataWait>(function, args, nargsf, names);
}

PyObject* call_constructor(PyObject* function, PyObject* const* args, size_t nargsf,
                           PyObject* names) {
  PyObject* result = g_call_function(function, args, nargsf, names);
  if (result != nullptr && !note_construction(self_of(args, nargsf))) Py_CLEAR(result);
  return result;
}

PyObject* call_format_stack(PyObject* function, PyObject* const* args, size_t nargsf,
                            PyObject* names) {
  const char key = 0;
  record::begin_scope(&key, format::kAnomalyScope);
  PyObject* result = g_call_function(function, args, nargsf, names);
  record::end_scope(&key);
  return result;
}

PyObject* call_data_worker(PyObject* function, PyObject* const* args, size_t nargsf,
                           PyObject* names) {
  if (gettid() == getpid()) {  // A process of its own, where modules are only transforms.
    g_is_data_worker = true;
    Recorder::get().set_property(format::Property::kRole, 0, std::string(format::kDataWorkerRole));
  }
  return g_call_function(function, args, nargsf, names);
}

PyObject* call_exported_forward(PyObject* function, PyObject* const* args, size_t nargsf,
                                PyObject* names) {
  const bool has_spans = Recorder::is_active() && t_call_state.compile_phases == 0 &&
                         t_call_state.module == self_of(args, nargsf) &&
                         !is_evaluated_by_compiler();
  PyObject* attributes = reinterpret_cast<PyFunctionObject*>(function)->func_dict;
  PyObject* copy = has_spans ? PyDict_GetItemString(attributes, kCopyWithSpans) : nullptr;
  return g_call_function(copy != nullptr ? copy : function, args, nargsf, names);
}

PyObject* call_thread(PyObject* function, PyObject* const* args, size_t nargsf, PyObject* names) {
  if (PyObject* thread = self_of(args, nargsf)) set_thread_name(gettid(), name_of_thread(thread));
  PyObject* result = g_call_function(function, args, nargsf, names);
  set_thread_name(gettid(), {});
  return result;
}

vectorcallfunc handler_of(Probe probe) {
  switch (probe) {
    case Probe::kModuleCall:
      return call_module;
    case Probe::kModuleCallImpl:
      return call_module_impl;
    case Probe::kOptimizerStep:
      return call_optimizer;
    case Probe::kBackward:
      return call_phase<Phase::kBackward>;
    case Probe::kDataWait:
      return call_phase<Phase::kDataWait>;
    case Probe::kDataFetch:
      return call_phase<Phase::kDataFetch>;
    case Probe::kDataWorker:
      return call_data_worker;
    case Probe::kExport:
      return call_export;
    case Probe::kExportedForward:
      return call_exported_forward;
    case Probe::kThread:
      return call_thread;
    case Probe::kLoader:
      return call_loader;
    case Probe::kConstructor:
      return call_constructor;
    case Probe::kFormatStack:
      return call_format_stack;
  }
  return nullptr;
}

}  // namespace

// Its evaluator alone does not tell, since that serves all threads, and stays after a compilation
// has failed.
bool is_evaluated_by_compiler() {
  if (g_get_eval_frame_callback == nullptr) return true;
  const Reference callback(PyObject_CallNoArgs(g_get_eval_frame_callback));
  if (!callback) PyErr_Clear();
  return callback.get() != Py_None;
}

bool install_probe(PyObject* function, Probe probe) {
  if (!PyFunction_Check(function)) return false;
  auto* object = reinterpret_cast<PyFunctionObject*>(function);
  if (g_call_function == nullptr) g_call_function = object->vectorcall;
  if (object->vectorcall != g_call_function) return object->vectorcall == handler_of(probe);
#if PY_MINOR_VERSION >= 12
  PyFunction_SetVectorcall(object, handler_of(probe));
#else
  object->vectorcall = handler_of(probe);
#endif
  return true;
}

PyObject* call_method(PyObject* module, const char* method, PyObject* function, PyObject* args,
                      PyObject* kwargs) {
  ThreadCallState& state = t_call_state;
  const ThreadCallState outer = state;
  const bool is_inside = outer.module == module &&
                         std::strcmp(outer.method != nullptr ? outer.method : "", method) == 0;
  if (is_inside || !Recorder::is_active()) return PyObject_Call(function, args, kwargs);
  const record::ModuleId id = ModuleRegistry::get().id_of(module, outer.module);
  *method == 0 ? record::begin_module(&outer, id) : record::begin_method(&outer, id, method);
  state.module = module;
  state.method = method;
  PyObject* result = PyObject_Call(function, args, kwargs);
  state = outer;
  record::end_span(&outer);
  return result;
}

PyObject* call_region(CompiledRegion& region, PyObject* function, PyObject* const* args,
                      size_t count) {
  ThreadCallState& state = t_call_state;
  const ThreadCallState outer = state;
  bool recorded = false;
  try {
    Reference root;
    const bool is_own = state.compile_phases == 0;
    recorded = is_own && Recorder::is_active();
    if (recorded) record::begin_forward(&outer);
    if (const record::Region* call = is_own ? region.prepare_call(state.module, root) : nullptr) {
      record::begin_region(&outer, *call);
    }
    if (t_compiled_call.depth != 0 && t_compiled_call.first_root == nullptr && !is_nested(state)) {
      t_compiled_call.first_root = root.release();
    }
  } catch (const std::exception&) {
    // Out of memory: the time stays with the caller.
  }
  state.in_region = true;
  PyObject* result = PyObject_Vectorcall(function, args, count, nullptr);
  state = outer;
  if (recorded) record::end_span(&outer);
  return result;
}

void begin_compiled_call() {
  const bool is_outermost = t_compiled_call.depth++ == 0;
  if (!is_outermost || !Recorder::is_active()) return;
  t_compiled_call.start_ticks = record::read_ticks(record::Clock::get().kind);
  record::note_compiled_call(true);
}

void end_compiled_call() {
  if (t_compiled_call.depth == 0 || --t_compiled_call.depth != 0) return;
  if (Recorder::is_active()) record::note_compiled_call(false);
  end_compiled_root_call();
}

void replay_returned(PyObject* module, uint64_t start_ticks) {
  const ThreadCallState& state = t_call_state;
  if (g_is_data_worker || !Recorder::is_active() || is_nested(state)) return;
  note_graph_call();
  end_replayed_call(module, start_ticks, !state.in_optimizer);
}

void set_graph_module_observer(PyObject* function, PyObject* get_eval_frame_callback) {
  g_observe_graph_module = function;
  g_get_eval_frame_callback = get_eval_frame_callback;
}

void begin_compile_phase(const void* key, std::string_view name) {
  ++t_call_state.compile_phases;
  record::begin_compile_phase(key, name);
}

void end_compile_phase(const void* key) {
  if (t_call_state.compile_phases != 0) --t_call_state.compile_phases;
  record::end_span(key);
}

void gc_callback(bool begins) {
  const void* key = &t_call_state;
  if (!begins) {
    record::end_span(key);
  } else if (Recorder::is_active()) {
    record::begin_phase(key, Phase::kGc);
  }
}

}  // namespace opscope::cpython
