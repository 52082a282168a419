// One call of a traced Python function.
#pragma once

#include <c10/util/flat_hash_map.h>

#include "record/span_api.h"
#include "replay/front_end_call.h"
#include "replay/python/object.h"

namespace opscope::replay::python {

/// What the calls of one function share.
struct FunctionContext {
  py::object function;
  py::object helpers;    // The module opscope.tracing._traced_call.
  py::object libraries;  // The starts of the paths of files that are not the program's.
  const record::SpanApi* spans = nullptr;
  bool checks = false;
  OwnedObjects owned_objects = {};
  /// Of the arguments that are not built in, each with whether `__dict__` is all to its objects.
  std::unordered_map<PyTypeObject*, std::pair<std::shared_ptr<PyObject>, bool>> classes = {};
};

class PythonCall : public FrontEndCall {
 public:
  /// `keywords` may be null.
  PythonCall(FunctionContext& context, py::handle arguments, py::handle keywords);

  void run() override;
  TracedCall run_traced(Tracer& tracer) override;
  void finish(const void* structure, Tensors outputs) override;
  std::optional<Tensors> outputs_like(const void* structure) override;
  std::string source() override;
  bool clear_error() override;
  void run_unlocked(c10::function_ref<void()> work) override;
  std::optional<SpanSink> span_sink(const ModuleCalls& calls) override;

  py::object result;
  // Of a replay inside a recording.
  py::object first_module;
  py::object start_ticks;

 private:
  void add_argument(PyObject* object, int depth);
  void add_items(PyObject* dict, int depth);
  void add_other(PyObject* object, int depth);
  bool add_object(PyObject* object);
  bool has_only_dict(PyObject* object);
  [[nodiscard]] py::list objects() const;

  FunctionContext& context_;
  py::handle arguments_;
  py::handle keywords_;
  std::vector<py::object> identities_;
  // What the function may change or return: lists, dicts and other objects, each only once.
  std::vector<py::object> objects_;
  ska::flat_hash_map<PyObject*, uint32_t> places_;
  py::object objects_before_;  // With `checks`.
  int open_objects_ = 0;
  size_t values_in_objects_ = 0;
};

}  // namespace opscope::replay::python
