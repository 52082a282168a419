#include <array>
#include <charconv>

#include "graph/text.h"

namespace opscope::graph {
namespace {

/// Control characters are escaped, so that a name cannot drive the terminal.
std::string quoted_text(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result = "\"";
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte < 0x20 || byte == 0x7f) {
      result += {'\\', 'x', kDigits[byte >> 4U], kDigits[byte & 15U]};
      continue;
    }
    if (character == '"' || character == '\\') result += '\\';
    result += character;
  }
  return result + '"';
}

std::string float_text(double number) {
  std::array<char, 32> buffer = {};
  std::string text(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), number).ptr);
  if (text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

template <class Range, class Format>
std::string joined(const Range& range, Format format, std::string_view separator = ", ") {
  std::string text;
  for (const auto& element : range) {
    if (&element != &*range.begin()) text += separator;
    text += format(element);
  }
  return text;
}

std::string dimensions_text(const Dimensions& dimensions) {
  const auto format = [](int64_t size) { return size == kUnknown ? "*" : std::to_string(size); };
  return "[" + joined(dimensions, format) + "]";
}

class Printer {
 public:
  explicit Printer(const Graph& graph) : graph_(graph) {}

  std::string print() && {
    text_ = "graph " + quoted_text(graph_.name);
    const bool is_long = graph_.body.parameters.size() > 2;
    print_block(graph_.body, "", is_long ? "\n    " : "", is_long ? ",\n    " : ", ");
    return std::move(text_) + "\n";
  }

 private:
  [[nodiscard]] std::string definitions(const std::vector<ValueId>& values,
                                        std::string_view separator) const {
    const auto format = [&](ValueId id) {
      return "%" + graph_[id].name + " : " + to_text(graph_[id].type);
    };
    return joined(values, format, separator);
  }

  void print_block(const Block& block, const std::string& indent, const std::string& opening,
                   std::string_view separator) {
    text_ += "(" + opening + definitions(block.parameters, separator) + ") {\n";
    for (const Node& node : block.nodes) print_node(node, indent + "  ");
    const auto format = [&](const Operand& result) { return to_text(graph_, result); };
    text_ += indent + "  return (" + joined(block.results, format) + ")\n" + indent + "}";
  }

  void print_node(const Node& node, const std::string& indent) {
    text_ += indent;
    if (!node.outputs.empty()) text_ += definitions(node.outputs, ", ") + " = ";
    const auto format = [&](const Input& input) {
      std::string access(kAccessWords[static_cast<size_t>(input.access)]);
      if (!access.empty()) access += ' ';
      return input.name + "=" + access + to_text(graph_, input.operand);
    };
    text_ += node.op + "(" + joined(node.inputs, format) + ")";
    if (node.effect != Effect::kNone) {
      text_.append(" ").append(kEffectWords[static_cast<size_t>(node.effect)]);
    }
    if (!node.autocast.empty()) text_ += " autocast " + quoted_text(node.autocast);
    if (!node.origin.module.empty()) text_ += " in " + quoted_text(node.origin.module);
    if (!node.origin.source.empty()) text_ += " at " + quoted_text(node.origin.source);
    for (const Block& block : node.blocks) {
      text_ += "\n" + indent + "  block";
      print_block(block, indent + "  ", "", ", ");
    }
    text_ += '\n';
  }

  const Graph& graph_;
  std::string text_;
};

}  // namespace

bool is_name_character(char character) {
  return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
         (character >= '0' && character <= '9') || character == '_' || character == '.' ||
         character == '~';
}

std::string to_text(const Type& type) {
  if (!type.is_tensor()) return std::string(kKindWords[static_cast<size_t>(type.kind)]);
  std::string text = type.dtype.empty() ? "?" : type.dtype;
  text += type.sizes ? dimensions_text(*type.sizes) : "[...]";
  std::vector<std::string> unusual;
  if (type.strides != contiguous_strides(type.shape())) {
    unusual.push_back("strides=" + dimensions_text(type.strides));
  }
  if (type.device != "cpu") {
    unusual.push_back("device=" + (type.device.empty() ? "?" : type.device));
  }
  if (type.requires_grad != false) unusual.emplace_back(type.requires_grad ? "grad" : "grad=?");
  if (unusual.empty()) return text;
  return text + "{" + joined(unusual, [](const std::string& part) { return part; }) + "}";
}

std::string to_text(const Graph& graph, const Operand& operand) {
  if (const auto* value = operand.get<ValueId>()) return "%" + graph[*value].name;
  if (const auto* flag = operand.get<bool>()) return *flag ? "True" : "False";
  if (const auto* integer = operand.get<int64_t>()) return std::to_string(*integer);
  if (const auto* number = operand.get<double>()) return float_text(*number);
  if (const auto* text = operand.get<std::string>()) return quoted_text(*text);
  if (const auto* list = operand.get<OperandList>()) {
    return "[" + joined(*list, [&](const Operand& part) { return to_text(graph, part); }) + "]";
  }
  return "None";
}

std::string to_text(const Graph& graph) { return Printer(graph).print(); }

}  // namespace opscope::graph
