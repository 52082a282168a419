// Decides when python/opscope/_settings.py looks at an object of torch's. Use it under the GIL.
#pragma once

#include <Python.h>

#include <cstdint>

namespace opscope::cpython {

enum class SettingsOf : uint8_t { kModel, kOptimizer, kLoader };

/// Both take the object, and must stay alive. The second only notes the line that has made it.
void set_settings_observers(PyObject* describe, PyObject* note_construction);

// These are false if an exception is set, such as a KeyboardInterrupt.

/// Once for each object and recording, and for a few objects of each kind.
bool describe_once(SettingsOf kind, PyObject* object);
bool note_construction(PyObject* object);

/// A model has run as a graph, of torch.compile's or of the tracer's.
void note_graph_call();

}  // namespace opscope::cpython
