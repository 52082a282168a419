#include "import/kineto/tokenizer.h"

#include <fmt/format.h>

#include <utility>

#include "import/kineto/file_type.h"
#include "import/kineto/repair.h"

namespace opscope::kineto {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kLongestPreamble = size_t{1} << 16U;
constexpr size_t kUnreadableOverlap = 256;  // Enough to hold the start of an event.
constexpr size_t kKeysKept = 32;
constexpr std::string_view kEventsKey = "\"traceEvents\"";

bool opens_document(const char* at) {
  if (*at != '{' && *at != '[') return false;
  const char next = *json::skip_space(at + 1);
  return *at == '{' ? next == '"' || next == '}' : next == '{';
}

}  // namespace

Tokenizer::Tokenizer(EventParser& parser, ParsedBatch& batch, FaultLog& fault_log,
                     TopLevelCallbacks callbacks)
    : parser_(parser), batch_(batch), fault_log_(fault_log), callbacks_(std::move(callbacks)) {}

Tokenizer::Tokenizer(EventParser& parser, ParsedBatch& batch, FaultLog& fault_log)
    : parser_(parser),
      batch_(batch),
      fault_log_(fault_log),
      is_speculative_(true),
      state_(TokenizerState::kEvents),
      commas_(1) {}

void Tokenizer::follow(const Tokenizer& speculative) {
  commas_ = speculative.commas_;
  is_list_empty_ &= speculative.is_list_empty_;
  state_ = speculative.state_;
  has_noted_unreadable_ = speculative.has_noted_unreadable_;
}

TextPosition Tokenizer::position() {
  const uint64_t byte = piece_.position.byte + static_cast<uint64_t>(at_ - piece_.text.data());
  counted_.line += simd::count_lines({at_ - (byte - counted_.byte), at_});
  counted_.byte = byte;
  return counted_;
}

void Tokenizer::note(Faults faults) { fault_log_.note(faults, position()); }

void Tokenizer::fail_too_large() {
  const TextPosition where = position();
  const bool is_in_object = layout_ == TraceLayout::kObject;
  if (is_in_object ? !has_list_ : is_list_empty_ && !opens_event(at_)) {
    throw NotReadable(fmt::format(
        "{}. It was read up to a value larger than the limit of {} MiB, at line {} (byte {})",
        is_in_object ? describe_object(first_keys_) : describe_list(), kMaxEventBytes >> 20U,
        where.line + 1, where.byte));
  }
  throw NotReadable(fmt::format(
      "has {} larger than the limit of {} MiB at line {} (byte {}). Real ones are far smaller",
      state_ == TokenizerState::kEvents ? "an event" : "a value", kMaxEventBytes >> 20U,
      where.line + 1, where.byte));
}

void Tokenizer::fail_too_deep() {
  const TextPosition where = position();
  throw NotReadable(fmt::format(
      "is nested deeper than the limit of {} levels at line {} (byte {}). Real traces need about 6",
      json::kMaxDepth, where.line + 1, where.byte));
}

void Tokenizer::open_document() {
  bool is_huge = false;
  const char* end = opens_event(at_) ? json::skip_value(at_, 0, is_huge) : nullptr;
  const bool is_event = end != nullptr && !json::member({at_, end}, "ph").empty();
  layout_ =
      is_event ? TraceLayout::kLines : (*at_++ == '[' ? TraceLayout::kArray : TraceLayout::kObject);
  state_ = layout_ == TraceLayout::kObject ? TokenizerState::kMembers : TokenizerState::kEvents;
  commas_ = 1;
  is_list_empty_ = true;
}

// A shell may have put the lines that the program printed before it.
bool Tokenizer::start() {
  const std::string_view text = rest().substr(0, kLongestPreamble);
  const std::string_view printable = text.substr(0, text.find('\0'));
  const char* first = json::skip_space(at_);
  if (first == piece_.text.end() && !piece_.is_last) {
    at_ = first;
    return false;
  }
  for (size_t line = 0; line < printable.size();) {
    const char* candidate = json::skip_space(at_ + line);
    if (opens_document(candidate)) {
      if (candidate != first) note(fault_bit(Fault::kUnreadable));
      at_ = candidate;
      open_document();
      return true;
    }
    line = printable.find('\n', candidate - at_);
  }
  if (!piece_.is_last && rest().size() < kLongestPreamble) return false;
  if (text.substr(0, json::kMaxDepth + 1) == std::string(json::kMaxDepth + 1, '[')) fail_too_deep();
  throw NotReadable(describe_text(text));
}

bool Tokenizer::member() {
  while (json::is_space(*at_) || *at_ == ',') ++at_;
  if (*at_ == '}') {
    ++at_;
    state_ = TokenizerState::kAfter;
    has_noted_unreadable_ = false;
    return true;
  }
  const char* key_end = *at_ == '"' ? json::skip_string(at_) : nullptr;
  const char* colon = key_end != nullptr ? json::skip_space(key_end) : at_;
  if (key_end == nullptr || *colon != ':') {
    if (rest().size() < kUnreadableOverlap && rest().find('}') == kNowhere) return false;
    if (rest().size() < kLongestPreamble && !piece_.is_last) return false;
    state_ = TokenizerState::kUnreadable;
    return true;
  }
  const std::string_view key(at_ + 1, key_end - 1);
  const char* value = json::skip_space(colon + 1);
  if (key == kEventsKey.substr(1, kEventsKey.size() - 2) && *value == '[') {
    at_ = value + 1;
    state_ = TokenizerState::kEvents;
    commas_ = 1;
    return has_list_ = is_list_empty_ = true;
  }
  if (!has_list_ && first_keys_.size() < kKeysKept) {
    if (first_keys_.empty() || first_keys_.back() != key) first_keys_.emplace_back(key);
    if (is_known_other_format(first_keys_)) throw NotReadable(describe_object(first_keys_));
  }
  bool is_huge = false;
  const char* end = json::skip_value(value, 0, is_huge);
  if (const char next = end != nullptr ? *json::skip_space(end) : ' '; next == ',' || next == '}') {
    callbacks_.on_member(key, {value, end});
    at_ = end;
    return true;
  }
  const Repair fixed =
      repair({value, piece_.text.end()}, ValueType::kTopLevelValue, piece_.is_last);
  if (fixed.outcome == Repair::RepairOutcome::kTooDeep) fail_too_deep();
  // A number that the text ends with may have lost digits.
  if (fixed.outcome == Repair::RepairOutcome::kIncomplete ||
      value + fixed.length == piece_.text.end()) {
    return false;
  }
  if (fixed.outcome == Repair::RepairOutcome::kFailed) {
    state_ = TokenizerState::kUnreadable;
    return true;
  }
  if (fixed.faults != 0) note(fixed.faults);
  callbacks_.on_member(key, fixed.valid.text());
  at_ = value + fixed.length;
  return true;
}

bool Tokenizer::events() {
  for (;;) {
    for (; json::is_space(*at_) || *at_ == ','; ++at_) commas_ += *at_ == ',' ? 1 : 0;
    if (*at_ != '{') break;
    // Lines have no commas, and a speculative tokenizer cannot know if it is in such a file.
    if (commas_ != 1 && is_speculative_) return false;
    Faults faults = commas_ == 1 || layout_ == TraceLayout::kLines ? 0 : fault_bit(Fault::kComma);
    const char* end = parser_.parse(at_, piece_.position.byte, batch_, faults);
    if (end == nullptr) return damaged_event();
    if (static_cast<size_t>(end - at_) > kMaxEventBytes) fail_too_large();
    if (faults != 0) note(faults);
    at_ = end;
    commas_ = 0;
    is_list_empty_ = false;
  }
  if (at_ == piece_.text.end() || is_speculative_) return false;
  if (*at_ != ']') {
    state_ = TokenizerState::kUnreadable;
    return true;
  }
  if (commas_ != (is_list_empty_ ? 1 : 0)) note(fault_bit(Fault::kComma));
  ++at_;
  state_ = layout_ == TraceLayout::kObject ? TokenizerState::kMembers : TokenizerState::kAfter;
  return true;
}

bool Tokenizer::damaged_event() {
  Repair fixed = repair(rest(), ValueType::kEvent, piece_.is_last);
  if (fixed.outcome == Repair::RepairOutcome::kIncomplete) return false;
  if (fixed.outcome == Repair::RepairOutcome::kRepaired &&
      parser_.parse(fixed.valid.text().data(), piece_.position.byte, batch_, fixed.faults) !=
          nullptr) {
    note(fixed.faults);
    at_ += fixed.length;
    commas_ = 0;
    is_list_empty_ = false;
    return true;
  }
  if (fixed.outcome == Repair::RepairOutcome::kTooDeep) {
    if (is_speculative_) return false;
    fail_too_deep();
  }
  state_ = TokenizerState::kUnreadable;
  return true;
}

bool Tokenizer::skip_unreadable() {
  if (!std::exchange(has_noted_unreadable_, true)) note(fault_bit(Fault::kUnreadable));
  const std::string_view text = rest();
  const auto resume = [&](size_t at, TokenizerState state) {
    at_ += at;
    state_ = state;
    commas_ = 1;
    is_list_empty_ = true;
    has_noted_unreadable_ = false;
    return true;
  };
  const bool is_in_list = has_list_ || is_speculative_ || layout_ != TraceLayout::kObject;
  for (size_t at = 1; at < text.size(); ++at) {
    if (is_in_list ? text[at] == '{' && is_event_start(text, at)
                   : text.substr(at).starts_with(kEventsKey)) {
      return resume(at, is_in_list ? TokenizerState::kEvents : TokenizerState::kMembers);
    }
  }
  if (!piece_.is_last) {
    at_ += text.size() - std::min(text.size(), kUnreadableOverlap);
    return false;
  }
  // It was the last event. The list ends at a bracket after a brace or at the start of a line.
  for (size_t at = 0; is_in_list && (at = text.find_first_of("}\n", at)) != kNowhere;) {
    at = json::skip_space(&text[at] + 1) - at_;
    if (at_[at] == ']') return resume(at, TokenizerState::kEvents);
  }
  return false;
}

// Traces that `cat` has joined are further processes.
bool Tokenizer::after() {
  while (json::is_space(*at_) || (*at_ == '\0' && at_ != piece_.text.end())) ++at_;
  if (rest().empty() || (rest().size() < kUnreadableOverlap && !piece_.is_last)) return false;
  if ((has_list_ || layout_ != TraceLayout::kObject) && opens_event(at_)) {
    // Stray brackets had only seemed to close the list.
    if (!std::exchange(has_noted_unreadable_, false)) note(fault_bit(Fault::kUnreadable));
    state_ = TokenizerState::kEvents;
    commas_ = 1;
    return true;
  }
  if (opens_document(at_)) {
    callbacks_.on_further_document();
    has_noted_unreadable_ = false;
    open_document();
    return true;
  }
  if (!std::exchange(has_noted_unreadable_, true)) note(fault_bit(Fault::kUnreadable));
  at_ += std::min(rest().find('\n'), rest().size());
  return true;
}

size_t Tokenizer::tokenize(const TextPiece& piece) {
  piece_ = piece;
  at_ = piece.text.data();
  counted_ = piece.position;
  for (bool can_continue = true; can_continue;) {
    switch (state_) {
      case TokenizerState::kStart:
        can_continue = start();
        break;
      case TokenizerState::kMembers:
        can_continue = member();
        break;
      case TokenizerState::kEvents:
        can_continue = events();
        break;
      case TokenizerState::kUnreadable:
        can_continue = skip_unreadable();
        break;
      case TokenizerState::kAfter:
        can_continue = after();
        break;
    }
  }
  if (!is_speculative_ && rest().size() > kMaxEventBytes) fail_too_large();
  const bool is_whole =
      state_ == TokenizerState::kAfter || (layout_ == TraceLayout::kLines && rest().empty());
  if (piece.is_last && !is_whole) {
    // In unreadable text, the event that the cut went through has been counted.
    const bool loses_event = state_ == TokenizerState::kEvents && !rest().empty();
    fault_log_.note_cut(position(), loses_event);
  }
  return static_cast<size_t>(at_ - piece.text.data());
}

}  // namespace opscope::kineto
