// The extension opscope.tracing._graph: graphs without torch. They cross into it as text.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "graph/lint.h"
#include "graph/onnx/lowering.h"
#include "graph/passes/dead_code.h"
#include "graph/pipeline.h"
#include "graph/text.h"

namespace opscope::bindings {
namespace {

namespace nb = nanobind;
using graph::Graph;
using graph::ValueId;

nb::object to_python(const Graph& graph, const graph::Operand& operand) {
  return std::visit(
      [&]<class T>(const T& held) -> nb::object {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return nb::none();
        } else if constexpr (std::is_same_v<T, ValueId>) {
          return nb::cast(graph[held], nb::rv_policy::copy);
        } else if constexpr (std::is_same_v<T, graph::OperandList>) {
          nb::list list;
          for (const graph::Operand& element : held) list.append(to_python(graph, element));
          return list;
        } else {
          return nb::cast(held);
        }
      },
      operand.content);
}

/// Nested tuples, in the order of the fields of Block and Node in graph.py.
nb::tuple to_python(const Graph& graph, const graph::Block& block) {
  const auto values = [&](const std::vector<ValueId>& ids) {
    return to_python(graph, graph::Operand::of(ids));
  };
  nb::list nodes;
  for (const graph::Node& node : block.nodes) {
    nb::dict inputs;
    for (const auto& input : node.inputs)
      inputs[input.name.c_str()] = to_python(graph, input.operand);
    nb::list blocks;
    for (const graph::Block& nested : node.blocks) blocks.append(to_python(graph, nested));
    nodes.append(nb::make_tuple(node.op, inputs, values(node.outputs), node.origin.module,
                                node.origin.source, blocks));
  }
  return nb::make_tuple(values(block.parameters), nodes, to_python(graph, {block.results}));
}

/// `reporter` is a Reporter of _reporting.py, whose methods do not raise.
Graph lowered_to_onnx(Graph graph, const std::filesystem::path& dump, nb::handle reporter) {
  const auto number = [](const void* key) { return reinterpret_cast<uintptr_t>(key); };
  const graph::CompileCallbacks callbacks = {
      dump,
      [&](const std::string& line) { reporter.attr("print")(line); },
      [&](const void* key, const std::string& name) { reporter.attr("begin")(number(key), name); },
      [&](const std::string& name, const std::string& why) {
        reporter.attr("describe")(name, why);
      },
      [&](const std::string& error) { reporter.attr("fail")(error); },
      [&](const void* key) { reporter.attr("end")(number(key)); }};
  graph::compile(graph, {{"dead-code", graph::eliminate_dead_code}, {"onnx", graph::lower_to_onnx}},
                 callbacks);
  return graph;
}

std::optional<std::vector<std::optional<int64_t>>> sizes_of(const graph::Value& value) {
  if (!value.type.sizes) return std::nullopt;
  std::vector<std::optional<int64_t>> sizes;
  for (const int64_t size : value.type.shape()) {
    sizes.push_back(size == graph::kUnknown ? std::nullopt : std::optional(size));
  }
  return sizes;
}

void bind_graph(nb::module_& module) {
  const nb::exception<graph::GraphError> error(module, "GraphError", PyExc_ValueError);
  module.attr("ONNX_OPSET") = graph::kOnnxOpset;
  nb::class_<graph::Value>(module, "Value")
      .def_ro("name", &graph::Value::name)
      .def_prop_ro("type", [](const graph::Value& value) { return to_text(value.type); })
      .def_prop_ro("dtype", [](const graph::Value& value) { return value.type.dtype; })
      .def_prop_ro("sizes", sizes_of)
      .def("__repr__", [](const graph::Value& value) {
        return "%" + value.name + " : " + to_text(value.type);
      });
  nb::class_<Graph>(module, "Graph")
      .def_ro("name", &Graph::name)
      .def("text", [](const Graph& graph) { return to_text(graph); })
      .def("dot", graph::to_dot)
      .def("lint", graph::lint)
      .def("body", [](const Graph& graph) { return to_python(graph, graph.body); })
      .def("lowered_to_onnx", lowered_to_onnx);
  module.def("parse", graph::parse);
}

}  // namespace
}  // namespace opscope::bindings

NB_MODULE(_graph, module) { opscope::bindings::bind_graph(module); }
