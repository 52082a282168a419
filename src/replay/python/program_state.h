// What a trace asks of the Python program for each operator and for each attribute of a module.
#pragma once

#include "replay/python/object.h"

namespace opscope::replay::python {

/// The innermost file:line whose file starts with none of the tuple's texts. Empty if there is
/// none.
std::string innermost_source(py::handle skipped_prefixes);

/// A `__getattribute__`. While this thread is traced, it first calls `on_read(module, name)`,
/// unless `thread.builder` is None or has the name in its `names_read`.
py::object make_get_attribute(py::handle thread, py::handle on_read);

}  // namespace opscope::replay::python
