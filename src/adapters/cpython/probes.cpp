#include "adapters/cpython/probes.h"

#include <unistd.h>

#include <cstring>

#include "adapters/cpython/module_registry.h"
#include "adapters/cpython/tensors.h"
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
  unsigned depth;      // Of modules and phases.
  bool in_optimizer;
  uint16_t compile_phases;
};

thread_local ThreadCallState t_call_state;
vectorcallfunc g_call_function = nullptr;  // CPython's own entry to Python functions.
size_t g_optimizers = 0;
bool g_is_data_worker = false;

PyObject* self_of(PyObject* const* args, size_t nargsf) {
  return PyVectorcall_NARGS(nargsf) > 0 ? args[0] : nullptr;
}

[[gnu::noinline]] void record_root_inputs(PyObject* const* args, size_t nargsf, PyObject* names) {
  const auto count = PyVectorcall_NARGS(nargsf) + (names != nullptr ? PyTuple_GET_SIZE(names) : 0);
  std::array<void*, 8> tensors{};
  record::note_inputs(find_tensors({args + 1, args + count}, tensors));
}

[[gnu::hot]] PyObject* call_module(PyObject* function, PyObject* const* args, size_t nargsf,
                                   PyObject* names) {
  PyObject* module = self_of(args, nargsf);
  ThreadCallState& state = t_call_state;
  // A compiler calls modules, and makes its own, on fake tensors.
  if (module == nullptr || state.compile_phases != 0)
    return g_call_function(function, args, nargsf, names);
  const ThreadCallState outer = state;
  const bool recorded = Recorder::is_active() && record::wants_modules();
  if (recorded) record::begin_module(&outer, ModuleRegistry::get().id_of(module, outer.module));
  if (recorded && outer.depth == 0) record_root_inputs(args, nargsf, names);
  state = {module, module, nullptr, outer.depth + 1, outer.in_optimizer, 0};
  PyObject* result = g_call_function(function, args, nargsf, names);
  state = outer;
  if (recorded) record::end_span(&outer);
  module_returned();
  return result;
}

[[gnu::hot]] PyObject* call_module_impl(PyObject* function, PyObject* const* args, size_t nargsf,
                                        PyObject* names) {
  const bool has_span = std::exchange(t_call_state.entering, nullptr) == self_of(args, nargsf);
  if (has_span) return g_call_function(function, args, nargsf, names);
  return call_module(function, args, nargsf, names);
}

template <Phase kPhase>
PyObject* call_phase(PyObject* function, PyObject* const* args, size_t nargsf, PyObject* names) {
  ThreadCallState& state = t_call_state;
  const ThreadCallState outer = state;
  const bool recorded = Recorder::is_active();
  if (recorded) record::begin_phase(&outer, kPhase);
  ++state.depth;
  state.in_optimizer |= kPhase == Phase::kOptimizer;
  PyObject* result = g_call_function(function, args, nargsf, names);
  state = outer;
  if (recorded) record::end_span(&outer);
  return result;
}

PyObject* call_optimizer(PyObject* function, PyObject* const* args, size_t nargsf,
                         PyObject* names) {
  PyObject* result = call_phase<Phase::kOptimizer>(function, args, nargsf, names);
  // An optimizer may call its base class's step, or that of another which it wraps.
  if (result != nullptr && !t_call_state.in_optimizer) {
    Recorder::get().optimizer_stepped(self_of(args, nargsf));
  }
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
  }
  return nullptr;
}

}  // namespace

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

[[gnu::hot]] void module_returned() {
  if (t_call_state.depth == 0 && g_optimizers == 0 && !g_is_data_worker)
    Recorder::get().root_returned();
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

void optimizer_created() { ++g_optimizers; }

void optimizer_destroyed(const void* optimizer) {
  --g_optimizers;
  Recorder::get().optimizer_destroyed(optimizer);
}

}  // namespace opscope::cpython
