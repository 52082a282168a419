// One call of a traced Python function.
#pragma once

#include "record/span_api.h"
#include "replay/front_end_call.h"
#include "replay/python/object.h"

namespace opscope::replay::python {

/// What the calls of one function share.
struct FunctionContext {
  py::object function;
  py::object helpers;  // The module opscope.tracing._traced_call.
  const record::SpanApi* spans = nullptr;
  OwnedObjects owned_objects = {};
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
  void add_other(PyObject* object, int depth);

  FunctionContext& context_;
  py::handle arguments_;
  py::handle keywords_;
  std::vector<py::object> identities_;
};

}  // namespace opscope::replay::python
