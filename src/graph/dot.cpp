#include "graph/text.h"

namespace opscope::graph {
namespace {

std::string dot_string(std::string_view text) {
  std::string result = "\"";
  for (const char character : text) {
    if (character == '\n') {
      result += "\\n";
    } else if (character == '&') {
      result += "&amp;";
    } else if (static_cast<unsigned char>(character) >= 0x20) {
      if (character == '"' || character == '\\') result += '\\';
      result += character;
    }
  }
  return result + '"';
}

class DotWriter {
 public:
  explicit DotWriter(const Graph& graph) : graph_(graph), producers_(graph.values.size()) {}

  std::string draw() && {
    draw_block(graph_.body, nullptr);
    return "digraph " + dot_string(graph_.name) + " {\n  node [shape=box];\n" + shapes_ + edges_ +
           "}\n";
  }

 private:
  std::string add_shape(const std::string& label, const std::string& attributes) {
    std::string id = "n" + std::to_string(count_++);
    shapes_ += "  " + id + " [label=" + dot_string(label) + attributes + "];\n";
    return id;
  }

  void connect(const Operand& operand, const std::string& to, const std::string& label) {
    for_each_value(operand, [&](ValueId value) {
      edges_ += "  " + producers_[index_of(value)] + " -> " + to;
      edges_ += " [label=" + dot_string(label) + "];\n";
    });
  }

  [[nodiscard]] std::string describe(ValueId value) const {
    return "%" + graph_[value].name + " : " + to_text(graph_[value].type);
  }

  void draw_block(const Block& block, const std::string* owner) {
    for (const ValueId parameter : block.parameters) {
      producers_[index_of(parameter)] = add_shape(describe(parameter), ", shape=ellipse");
    }
    for (const Node& node : block.nodes) draw_node(node);
    const std::string end = add_shape("return", ", shape=ellipse");
    for (size_t i = 0; i < block.results.size(); ++i) {
      connect(block.results[i], end, std::to_string(i));
    }
    if (owner != nullptr) edges_ += "  " + end + " -> " + *owner + " [style=dashed];\n";
  }

  void draw_node(const Node& node) {
    std::string label = node.op;
    for (const ValueId output : node.outputs) label += "\n" + describe(output);
    if (!node.origin.module.empty()) label += "\n" + node.origin.module;
    const std::string id = add_shape(label, ", tooltip=" + dot_string(node.origin.source));
    for (const Input& input : node.inputs) connect(input.operand, id, input.name);
    for (const Block& block : node.blocks) {
      const char* branch = &block == node.blocks.data() ? "then" : "else";
      shapes_ += "  subgraph cluster_" + std::to_string(count_++) + " {\n";
      shapes_ += "  label=" + dot_string(node.op == kIf ? branch : node.op) + ";\n";
      draw_block(block, &id);
      shapes_ += "  }\n";
    }
    for (const ValueId output : node.outputs) producers_[index_of(output)] = id;
  }

  const Graph& graph_;
  std::vector<std::string> producers_;
  std::string shapes_;
  std::string edges_;  // Apart, since an edge inside a cluster would pull its ends in.
  size_t count_ = 0;
};

}  // namespace

std::string to_dot(const Graph& graph) { return DotWriter(graph).draw(); }

}  // namespace opscope::graph
