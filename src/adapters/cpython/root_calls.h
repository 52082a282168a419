// Tells the recorder of root calls. Use it under the GIL, while something records.
//
// A method that the program calls itself, as in `model.forward(x)`, passes no probe. It is found on
// the stack when it first calls a module, and the modules that it calls are then parts of it.
#pragma once

#include <Python.h>

#include <span>

#include "record/root_call.h"

namespace opscope::cpython {

struct OuterCall {
  record::RootCall call;
  bool is_part = false;  // Of a method.
  bool is_in_own_method = false;
  bool is_exporting = false;  // torch.export makes it, on fake tensors. Nothing else is set.
};

/// A module is about to be called from outside any other. `caller` is as for ModuleRegistry::id_of.
OuterCall begin_outer_call(PyObject* module, PyObject* caller, bool may_end_step);
/// Follows the begin of its span. `keywords` names the last of the arguments, and may be null.
void note_arguments(OuterCall& outer, std::span<PyObject* const> arguments, PyObject* keywords);
void end_outer_call(const OuterCall& outer);

/// Ends the method that this thread is in, if there is one, where its last module returned.
void end_method_call();

/// A trace has replayed the calls of modules, of which this was the first.
void end_replayed_call(PyObject* module, uint64_t start_ticks, bool may_end_step);

/// The code of torch.export.export, which must stay alive.
void set_export_code(PyObject* code);

}  // namespace opscope::cpython
