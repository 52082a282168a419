#include <algorithm>
#include <charconv>
#include <span>
#include <unordered_map>

#include "graph/text.h"

namespace opscope::graph {
namespace {

/// Splits the text into words, strings and punctuation. "#" starts a comment.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) {}

  [[noreturn]] void fail(const std::string& problem) const {
    const auto line = 1 + std::ranges::count(text_.substr(0, position_), '\n');
    throw GraphError("line " + std::to_string(line) + ": " + problem);
  }

  [[noreturn]] void expected(std::string_view what) {
    const std::string_view word = next_word();
    const char next = peek();
    std::string found = at_end() ? "the end" : "an unprintable character";
    if (next >= ' ' && next <= '~') {
      found = "'" + (word.empty() ? std::string(1, next) : std::string(word)) + "'";
    }
    fail("expected " + std::string(what) + ", found " + found);
  }

  bool at_end() {
    peek();
    return position_ == text_.size();
  }

  char peek() {
    for (; position_ < text_.size(); ++position_) {
      if (text_[position_] == '#') {
        position_ = std::min(text_.find('\n', position_), text_.size()) - 1;
      } else if (std::string_view(" \t\r\n").find(text_[position_]) == std::string_view::npos) {
        return text_[position_];
      }
    }
    return '\0';
  }

  bool accept(char punctuation) {
    if (peek() != punctuation) return false;
    ++position_;
    return true;
  }

  void expect(char punctuation) {
    if (!accept(punctuation)) expected(std::string{'\'', punctuation, '\''});
  }

  bool accept(std::string_view word) {
    if (next_word() != word) return false;
    position_ += word.size();
    return true;
  }

  /// The index of the word that comes next, or 0.
  size_t accept_one_of(std::span<const std::string_view> words) {
    for (size_t i = 1; i < words.size(); ++i) {
      if (accept(words[i])) return i;
    }
    return 0;
  }

  /// A name, a number, an operator or a device.
  std::string_view next_word(std::string_view others = ":+-") {
    peek();
    size_t end = position_;
    while (end < text_.size() &&
           (is_name_character(text_[end]) || others.find(text_[end]) != std::string_view::npos)) {
      ++end;
    }
    return text_.substr(position_, end - position_);
  }

  std::string word(std::string_view what, std::string_view others = "") {
    const std::string_view found = next_word(others);
    if (found.empty()) expected(what);
    position_ += found.size();
    return std::string(found);
  }

  template <class Number>
  bool accept_number(Number& number) {
    const std::string_view found = next_word();
    const char* end = found.data() + found.size();
    const auto result = std::from_chars(found.data(), end, number);
    if (result.ec != std::errc() || result.ptr != end) return false;
    position_ += found.size();
    return true;
  }

  std::string string() {
    expect('"');
    std::string result;
    while (position_ < text_.size() && text_[position_] != '\n') {
      const char character = text_[position_++];
      if (character == '"') return result;
      result += character == '\\' ? escaped() : character;
    }
    fail("a string is not closed");
  }

 private:
  char escaped() {
    const std::string_view rest = text_.substr(position_, 3);
    if (rest.starts_with('"') || rest.starts_with('\\')) return text_[position_++];
    uint8_t byte = 0;
    if (rest.size() < 3 || rest[0] != 'x' ||
        std::from_chars(&rest[1], rest.data() + 3, byte, 16).ptr != rest.data() + 3) {
      fail("a string has an unknown escape");
    }
    position_ += 3;
    return static_cast<char>(byte);
  }

  std::string_view text_;
  size_t position_ = 0;
};

class Parser {
 public:
  explicit Parser(std::string_view text) : in_(text) {}

  Graph parse() && {
    if (!in_.accept("graph")) in_.expected("'graph'");
    if (in_.peek() == '"') graph_.name = in_.string();
    graph_.body = block(0);
    if (!in_.at_end()) in_.expected("the end");
    return std::move(graph_);
  }

 private:
  static constexpr int kDeepest = 100;

  template <class Element>
  void list(char close, Element element) {
    if (in_.accept(close)) return;
    element();
    while (in_.accept(',')) element();
    in_.expect(close);
  }

  Dimensions dimensions() {
    Dimensions result;
    list(']', [&] {
      int64_t size = kUnknown;
      if (in_.peek() == '-' || (!in_.accept('*') && !in_.accept_number(size)))
        in_.expected("a size or '*'");
      result.push_back(size);
    });
    return result;
  }

  void property(Type& type) {
    if (in_.accept("grad")) {
      type.requires_grad = true;
      if (!in_.accept('=')) return;
      in_.expect('?');
      type.requires_grad.reset();
    } else if (in_.accept("device")) {
      in_.expect('=');
      type.device = in_.accept('?') ? "" : in_.word("a device", ":");
    } else if (in_.accept("strides")) {
      in_.expect('=');
      in_.expect('[');
      type.strides = dimensions();
      if (type.strides.size() != type.shape().size()) in_.fail("there must be a stride a size");
    } else {
      in_.expected("'strides', 'device' or 'grad'");
    }
  }

  Type type() {
    Type result = {.device = "cpu", .requires_grad = false};
    if (!in_.accept('?')) result.dtype = in_.word("a type");
    const auto* kind = std::ranges::find(kKindWords + 1, std::end(kKindWords), result.dtype);
    if (in_.peek() != '[' && kind != std::end(kKindWords)) {
      return {static_cast<TypeKind>(kind - kKindWords)};
    }
    in_.expect('[');
    if (in_.accept("...")) {
      in_.expect(']');
    } else {
      result.sizes = dimensions();
      result.strides = contiguous_strides(result.shape());
    }
    if (in_.accept('{')) list('}', [&] { property(result); });
    return result;
  }

  ValueId definition() {
    in_.expect('%');
    const std::string name = in_.word("a name");
    if (values_.contains(name)) in_.fail("%" + name + " is defined twice");
    in_.expect(':');
    is_visible_.push_back(false);
    return values_[name] = graph_.add(type(), name);
  }

  Operand operand(int depth) {
    if (depth > kDeepest) in_.fail("lists are nested too deeply");
    if (in_.accept('%')) {
      const std::string name = in_.word("a name");
      const auto found = values_.find(name);
      if (found == values_.end() || !is_visible_[index_of(found->second)]) {
        in_.fail("%" + name + " is not defined here");
      }
      return {found->second};
    }
    if (in_.accept('[')) {
      OperandList elements;
      list(']', [&] { elements.push_back(operand(depth + 1)); });
      return {std::move(elements)};
    }
    if (in_.peek() == '"') return {in_.string()};
    if (in_.accept("None")) return {};
    if (in_.accept("True")) return {true};
    if (in_.accept("False")) return {false};
    if (int64_t integer = 0; in_.accept_number(integer)) return {integer};
    if (double number = 0; in_.accept_number(number)) return {number};
    in_.expected("a value or a literal");
  }

  Node node(int depth) {
    Node result;
    if (in_.peek() == '%') list('=', [&] { result.outputs.push_back(definition()); });
    if (in_.next_word().find("::") == std::string_view::npos) {
      in_.expected("an operator, such as aten::relu, or 'return'");
    }
    result.op = in_.word("an operator", ":");
    in_.expect('(');
    list(')', [&] {
      std::string name = in_.word("the name of an input");
      in_.expect('=');
      const auto access = static_cast<Access>(in_.accept_one_of(kAccessWords));
      result.inputs.push_back({std::move(name), operand(0), access});
    });
    result.effect = static_cast<Effect>(in_.accept_one_of(kEffectWords));
    if (in_.accept("autocast")) result.autocast = in_.string();
    if (in_.accept("in")) result.origin.module = in_.string();
    if (in_.accept("at")) result.origin.source = in_.string();
    while (in_.accept("block")) result.blocks.push_back(block(depth + 1));
    set_visible(result.outputs, true);
    return result;
  }

  Block block(int depth) {
    if (depth > kDeepest) in_.fail("blocks are nested too deeply");
    Block result;
    in_.expect('(');
    list(')', [&] { result.parameters.push_back(definition()); });
    set_visible(result.parameters, true);
    in_.expect('{');
    while (!in_.accept("return")) result.nodes.push_back(node(depth));
    in_.expect('(');
    list(')', [&] { result.results.push_back(operand(0)); });
    in_.expect('}');
    set_visible(result.parameters, false);
    for (const Node& inner : result.nodes) set_visible(inner.outputs, false);
    return result;
  }

  void set_visible(const std::vector<ValueId>& values, bool visible) {
    for (const ValueId value : values) is_visible_[index_of(value)] = visible;
  }

  Lexer in_;
  Graph graph_;
  std::unordered_map<std::string, ValueId> values_;
  std::vector<bool> is_visible_;
};

}  // namespace

Graph parse(std::string_view text) { return Parser(text).parse(); }

}  // namespace opscope::graph
