#include "adapters/cpython/root_calls.h"

#include <algorithm>
#include <array>
#include <utility>

#include "adapters/cpython/frames.h"
#include "adapters/cpython/module_registry.h"
#include "adapters/cpython/tensors.h"
#include "record/events.h"
#include "record/recorder.h"

namespace opscope::cpython {
namespace {

using record::Recorder;

/// A method that the program has called itself.
struct MethodCall {
  PythonFrame* frame;  // Null if there is none. Only compared, since it may have returned.
  const void* frame_object;
  PyObject* self;
  uintptr_t serial;
  bool may_loop;  // If so, each turn of its loop is a call.
  PyObject* first_module;
  uintptr_t first_instruction;
  record::CallClass first_class;
  uint64_t parts;
  record::RootCall call;
};

thread_local MethodCall t_method;
uintptr_t g_method_serial = 0;
PyObject* g_export_code = nullptr;

/// What the stack says about a call of a module.
struct Callers {
  PythonFrame* method = nullptr;  // The outermost `forward`, or else the outermost method.
  bool is_forward = false;
  bool has_own_method = false;  // The module calls itself, as from `generate`.
  bool has_open_method = false;
  bool is_exporting = false;
};

Callers find_callers(PyObject* module) {
  Callers found;
  for (PythonFrame* frame = current_frame(); frame != nullptr; frame = caller_of(*frame)) {
    found.is_exporting |= g_export_code != nullptr && executable_of(*frame) == g_export_code;
    PyObject* self = ModuleRegistry::get().as_module(first_argument(*frame));
    if (self == nullptr) continue;
    found.has_own_method |= self == module;
    found.has_open_method |=
        frame == t_method.frame && frame_object_of(*frame) == t_method.frame_object;
    PyObject* name = code_of(*frame)->co_name;
    const bool is_forward = PyUnicode_CompareWithASCIIString(name, "forward") == 0;
    // A decorator's wrapper has `self` too, under a name that the class does not know.
    if (is_forward || (!found.is_forward && _PyType_Lookup(Py_TYPE(self), name) != nullptr)) {
      found.method = frame;
      found.is_forward = is_forward;
    }
  }
  return found;
}

record::RootCall describe_call(PyObject* module, PyObject* caller, bool may_end_step) {
  ModuleRegistry& registry = ModuleRegistry::get();
  const record::ModuleId id = registry.id_of(module, caller);
  const uint8_t mode = is_in_training_mode(module) ? format::kInTrainingMode : 0;
  return record::begin_root_call({id, {}, mode}, registry.role_of(module), may_end_step);
}

void on_method_return(uintptr_t serial) {
  if (t_method.frame == nullptr || t_method.serial != serial) return;
  t_method.frame = nullptr;
  record::end_root_call(t_method.call);
}

void begin_method_call(const Callers& callers, PyObject* module, const record::RootCall& first) {
  PythonFrame& frame = *callers.method;
  PyObject* self = ModuleRegistry::get().as_module(first_argument(frame));
  record::RootCall call = describe_call(self, nullptr, first.may_end_step);
  call.call_class.flags &= ~format::kWithGradients;  // Its parts say that.
  if (!callers.is_forward) {
    call.call_class.method = Recorder::get().intern(utf8_of(code_of(frame)->co_name));
  }
  const uintptr_t serial = ++g_method_serial;
  const bool sees_return = call_on_return(frame, on_method_return, serial);
  t_method = {&frame,
              frame_object_of(frame),
              self,
              serial,
              !callers.is_forward || !sees_return,
              module,
              instruction_of(frame),
              first.call_class,
              0,
              call};
}

bool is_state_object(PyObject* object) {
  constexpr unsigned long kPlainData = Py_TPFLAGS_LONG_SUBCLASS | Py_TPFLAGS_LIST_SUBCLASS |
                                       Py_TPFLAGS_TUPLE_SUBCLASS | Py_TPFLAGS_UNICODE_SUBCLASS |
                                       Py_TPFLAGS_DICT_SUBCLASS | Py_TPFLAGS_TYPE_SUBCLASS;
  return (Py_TYPE(object)->tp_flags & (Py_TPFLAGS_HEAPTYPE | kPlainData)) == Py_TPFLAGS_HEAPTYPE &&
         tensor_in(object) == nullptr && Py_TYPE(object)->tp_call == nullptr;
}

}  // namespace

OuterCall begin_outer_call(PyObject* module, PyObject* caller, bool may_end_step) {
  const Callers callers = find_callers(module);
  if (callers.is_exporting) return {.is_exporting = true};
  const bool is_in_method = callers.method != nullptr && !callers.has_own_method;
  if (t_method.frame != nullptr) {
    const bool runs_model =
        callers.has_own_method ||
        (callers.method != t_method.frame && callers.is_forward &&
         ModuleRegistry::get().as_module(first_argument(*callers.method)) == t_method.self);
    // What `generate` ran before the model itself goes by its own name, such as the encoder's.
    if (callers.has_open_method && runs_model && t_method.parts == 1) {
      t_method.call.call_class = t_method.first_class;
    }
    const bool loops = callers.has_open_method && t_method.may_loop &&
                       module == t_method.first_module &&
                       instruction_of(*t_method.frame) == t_method.first_instruction;
    if (!callers.has_open_method || runs_model || loops) end_method_call();
  }
  OuterCall outer{describe_call(module, caller, may_end_step)};
  outer.is_in_own_method = callers.has_own_method;
  if (t_method.frame == nullptr && is_in_method) begin_method_call(callers, module, outer.call);
  outer.is_part = t_method.frame != nullptr;
  return outer;
}

void note_arguments(OuterCall& outer, std::span<PyObject* const> arguments, PyObject* keywords) {
  std::array<void*, 8> tensors{};
  record::RootCall& call = outer.call;
  call.inputs = record::note_inputs(find_tensors(arguments, tensors));
  call.inputs.is_in_own_method = outer.is_in_own_method;
  call.call_class.signature = arguments.size();
  for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
    const Py_hash_t hash = PyUnicode_Type.tp_hash(PyTuple_GET_ITEM(keywords, i));
    call.call_class.signature += record::mix(static_cast<uint64_t>(hash));
  }
  const auto state = std::ranges::find_if(arguments, is_state_object);
  if (state != arguments.end()) call.inputs.state = *state;
}

void end_outer_call(const OuterCall& outer) {
  if (!outer.is_part) return record::end_root_call(outer.call);
  if (t_method.frame == nullptr) return;
  record::RootCall& call = t_method.call;
  if (t_method.parts++ == 0) call.inputs = outer.call.inputs;
  call.call_class.flags |= outer.call.call_class.flags & format::kWithGradients;
  call.end_ticks = record::read_ticks(record::Clock::get().kind);
}

void end_method_call() {
  if (std::exchange(t_method.frame, nullptr) != nullptr)
    Recorder::get().root_returned(t_method.call);
}

void end_replayed_call(PyObject* module, uint64_t start_ticks, bool may_end_step) {
  if (t_method.frame != nullptr && find_callers(module).has_open_method) return;
  end_method_call();
  record::RootCall call = describe_call(module, nullptr, may_end_step);
  if (call.start_ticks != 0) call.start_ticks = start_ticks;
  record::end_root_call(call);
}

void set_export_code(PyObject* code) { g_export_code = code; }

}  // namespace opscope::cpython
