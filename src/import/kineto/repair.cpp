#include "import/kineto/repair.h"

#include <algorithm>
#include <array>

namespace opscope::kineto {
namespace {

constexpr size_t kLongestKey = 200;

bool is_event_key(std::string_view key) {
  constexpr std::array<std::string_view, 13> kKeys = {
      "ph", "name", "cat", "pid", "tid", "ts", "dur", "args", "id", "bp", "s", "tts", "cname"};
  return std::find(kKeys.begin(), kKeys.end(), key) != kKeys.end();
}

/// What a value stands in, which tells what may follow it.
enum class Container : uint8_t { kEvent, kObject, kArray, kKey };

class JsonRewriter {
 public:
  /// With `guesses_quotes`, a quote ends a string only if what follows it makes sense.
  JsonRewriter(std::string_view text, bool guesses_quotes)
      : text_(text), guesses_quotes_(guesses_quotes) {}

  Repair run(ValueType place, bool is_last) {
    const bool is_whole = place == ValueType::kEvent
                              ? container(Container::kEvent, 1)
                              : value(Container::kObject, 0) && can_follow(at_, Container::kObject);
    if (is_too_deep_) return {Repair::RepairOutcome::kTooDeep};
    if (saw_end_ && !(is_last && is_whole)) return {Repair::RepairOutcome::kIncomplete};
    if (!is_whole) return {};
    return {Repair::RepairOutcome::kRepaired, at_, faults_, json::Padded(std::move(out_))};
  }

 private:
  char peek(size_t at) {
    if (at < text_.size()) return text_[at];
    saw_end_ = true;
    return '\0';
  }

  size_t past_space(size_t at) {
    while (json::is_space(peek(at))) ++at;
    return at;
  }

  bool is_key(size_t at, bool must_be_events) {
    if (peek(at) != '"') return false;
    size_t end = at + 1;
    while (peek(end) != '"' && end - at < kLongestKey) ++end;
    return peek(end) == '"' && peek(past_space(end + 1)) == ':' &&
           (!must_be_events || is_event_key(text_.substr(at + 1, end - at - 1)));
  }

  bool can_follow(size_t at, Container parent) {
    const auto is_among = [](char byte, std::string_view bytes) {
      return byte == '\0' || bytes.find(byte) != std::string_view::npos;
    };
    at = past_space(at);
    if (parent == Container::kKey) return peek(at) == ':';
    if (peek(at) == '\0') return at >= text_.size();
    const size_t next = past_space(at + 1);
    if (peek(at) == ',') {
      if (parent == Container::kArray) return is_among(peek(next), "\"[{]-0123456789");
      return is_key(next, parent == Container::kEvent) || is_among(peek(next), "}");
    }
    if (peek(at) != (parent == Container::kArray ? ']' : '}')) return false;
    if (parent == Container::kEvent && peek(next) == ',') {
      return is_among(peek(past_space(next + 1)), "{]");
    }
    return is_among(peek(next), parent == Container::kEvent ? "]{" : ",]}{");
  }

  /// The position of the closing quote of the string that opens at at_, or zero.
  size_t find_close(Container parent) {
    for (size_t at = at_ + 1;; ++at) {
      const char byte = peek(at);
      if (byte == '"' && (!guesses_quotes_ || can_follow(at + 1, parent))) return at;
      if (byte == '\\' && !guesses_quotes_) ++at;
      if ((byte == '\0' && peek(at + 1) == '\0') || (byte == '{' && is_event_start(text_, at))) {
        return 0;
      }
    }
  }

  bool string(Container parent) {
    if (const char* end = json::skip_string(&text_[at_]);
        end != nullptr && (!guesses_quotes_ || can_follow(end - text_.data(), parent))) {
      out_.append(&text_[at_], end);
      at_ = end - text_.data();
      return true;
    }
    const size_t close = find_close(parent);
    if (close == 0) return false;
    quote(text_.substr(at_ + 1, close - at_ - 1));
    at_ = close + 1;
    return true;
  }

  /// One invalid escape shows that the writer escaped nothing, so that lib\torch holds no tab.
  static bool has_escapes(std::string_view inside) {
    for (size_t at = 0; (at = inside.find('\\', at)) != std::string_view::npos;) {
      const size_t length = json::escape_length(&inside[at]);
      at += length;
      if (length == 0 || at > inside.size()) return false;
    }
    return true;
  }

  void quote(std::string_view inside) {
    const bool is_escaped = has_escapes(inside);
    if (!is_escaped) faults_ |= fault_bit(Fault::kBackslash);
    for (size_t at = 0; at < inside.size(); ++at) {
      const auto byte = static_cast<uint8_t>(inside[at]);
      if (byte == '\\' && is_escaped) {
        ++at;
      } else if (byte == '"' || byte < ' ') {
        faults_ |= fault_bit(byte == '"' ? Fault::kQuote : Fault::kControlCharacter);
      } else if (byte >= 0x80) {
        const size_t length = json::utf8_length(&inside[at]);
        length == 0 ? faults_ |= fault_bit(Fault::kInvalidUtf8) : at += length - 1;
      }
    }
    is_escaped ? json::append_string(out_, json::unescape(inside))
               : json::append_string(out_, inside);
  }

  bool word() {
    const size_t start = at_;
    while (std::string_view(",]}\"{\n\0", 7).find(peek(at_)) == std::string_view::npos) ++at_;
    std::string_view word = text_.substr(start, at_ - start);
    while (!word.empty() && json::is_space(word.back())) word.remove_suffix(1);
    bool is_huge = false;
    if (word.empty()) {
      faults_ |= fault_bit(Fault::kBlankValue);
      out_ += "null";
    } else if (json::skip_value(word.data(), 0, is_huge) == word.end()) {
      out_ += word;
    } else {
      faults_ |= fault_bit(Fault::kBareWord);
      json::append_string(out_, word);
    }
    return true;
  }

  bool value(Container parent, int depth) {
    at_ = past_space(at_);
    const char first = peek(at_);
    if (first == '"') return string(parent);
    if (first != '{' && first != '[') return first != '\0' && word();
    return container(first == '{' ? Container::kObject : Container::kArray, depth + 1);
  }

  bool key() {
    if (peek(at_) != '"' || !string(Container::kKey)) return false;
    at_ = past_space(at_);
    out_ += ": ";
    return peek(at_++) == ':';
  }

  bool container(Container parent, int depth) {
    is_too_deep_ = depth > json::kMaxDepth;
    if (is_too_deep_) return false;
    const char close = parent == Container::kArray ? ']' : '}';
    out_ += text_[at_++];
    for (bool is_first = true;; is_first = false) {
      size_t commas = 0;
      for (at_ = past_space(at_); peek(at_) == ','; at_ = past_space(at_ + 1)) ++commas;
      const bool ends = peek(at_) == close;
      if (commas != (is_first || ends ? 0 : 1)) faults_ |= fault_bit(Fault::kComma);
      if (ends) break;
      if (!is_first && commas == 0 && (parent == Container::kArray || !is_key(at_, false))) {
        return false;
      }
      if (!is_first) out_ += ", ";
      if ((parent != Container::kArray && !key()) || !value(parent, depth)) return false;
    }
    out_ += text_[at_++];
    return true;
  }

  std::string_view text_;
  bool guesses_quotes_;
  size_t at_ = 0;
  std::string out_;
  Faults faults_ = 0;
  bool saw_end_ = false;
  bool is_too_deep_ = false;
};

}  // namespace

Repair repair(std::string_view text, ValueType place, bool is_last) {
  Repair plain = JsonRewriter(text, false).run(place, is_last);
  if (plain.outcome != Repair::RepairOutcome::kFailed) return plain;
  return JsonRewriter(text, true).run(place, is_last);
}

bool opens_event(const char* at) {
  if (*at != '{' || *(at = json::skip_space(at + 1)) != '"') return false;
  const std::string_view key(at + 1, json::skip_plain(at + 1));
  return *key.end() == '"' && is_event_key(key) && *json::skip_space(key.end() + 1) == ':';
}

bool is_event_start(std::string_view text, size_t at) {
  if (!opens_event(&text[at])) return false;
  bool starts_line = false;
  const auto previous = [&] {
    while (at > 0 && json::is_space(text[at - 1])) starts_line |= text[--at] == '\n';
    return at > 0 ? text[--at] : ' ';
  };
  const char before = previous();
  if (before == ':') return false;
  return starts_line || before == '\0' || (before == ',' && previous() == '}');
}

}  // namespace opscope::kineto
