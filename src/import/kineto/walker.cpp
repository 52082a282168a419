#include "import/kineto/walker.h"

#include <fmt/format.h>

#include <utility>

#include "import/kineto/foreign.h"
#include "import/kineto/repair.h"

namespace opscope::kineto {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kLongestPreamble = size_t{1} << 16U;
constexpr size_t kJunkOverlap = 256;  // Enough to hold the start of an event.
constexpr size_t kKeysKept = 32;
constexpr std::string_view kEventsKey = "\"traceEvents\"";

bool opens_document(const char* at) {
  if (*at != '{' && *at != '[') return false;
  const char next = *json::skip_space(at + 1);
  return *at == '{' ? next == '"' || next == '}' : next == '{';
}

}  // namespace

Walker::Walker(EventParser& parser, ItemBatch& batch, Damage& damage, Outside outside)
    : parser_(parser), batch_(batch), damage_(damage), outside_(std::move(outside)) {}

Walker::Walker(EventParser& parser, ItemBatch& batch, Damage& damage)
    : parser_(parser),
      batch_(batch),
      damage_(damage),
      is_guessing_(true),
      state_(State::kEvents),
      commas_(1) {}

void Walker::follow(const Walker& guesser) {
  commas_ = guesser.commas_;
  is_list_empty_ &= guesser.is_list_empty_;
  state_ = guesser.state_;
  has_complained_ = guesser.has_complained_;
}

Position Walker::position() {
  const uint64_t byte = piece_.position.byte + static_cast<uint64_t>(at_ - piece_.text.data());
  counted_.line += simd::count_lines({at_ - (byte - counted_.byte), at_});
  counted_.byte = byte;
  return counted_;
}

void Walker::note(Faults faults) { damage_.note(faults, position()); }

void Walker::refuse_size() {
  const Position where = position();
  throw Refusal(fmt::format(
      "has {} larger than the limit of {} MiB at line {} (byte {}). Real ones are far smaller",
      state_ == State::kEvents ? "an event" : "a value", kMaxEventBytes >> 20U, where.line + 1,
      where.byte));
}

void Walker::refuse_depth() {
  const Position where = position();
  throw Refusal(fmt::format(
      "is nested deeper than the limit of {} levels at line {} (byte {}). Real traces need about 6",
      json::kMaxDepth, where.line + 1, where.byte));
}

void Walker::open_document() {
  bool is_huge = false;
  const char* end = opens_event(at_) ? json::skip_value(at_, 0, is_huge) : nullptr;
  const bool is_event = end != nullptr && !json::member({at_, end}, "ph").empty();
  form_ = is_event ? Form::kLines : (*at_++ == '[' ? Form::kArray : Form::kObject);
  state_ = form_ == Form::kObject ? State::kMembers : State::kEvents;
  commas_ = 1;
  is_list_empty_ = true;
}

// A shell may have put the lines that the program printed before it.
bool Walker::start() {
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
      if (candidate != first) note(only(Fault::kUnreadable));
      at_ = candidate;
      open_document();
      return true;
    }
    line = printable.find('\n', candidate - at_);
  }
  if (!piece_.is_last && rest().size() < kLongestPreamble) return false;
  if (text.substr(0, json::kMaxDepth + 1) == std::string(json::kMaxDepth + 1, '[')) refuse_depth();
  throw Refusal(describe_text(text));
}

bool Walker::member() {
  while (json::is_space(*at_) || *at_ == ',') ++at_;
  if (*at_ == '}') {
    ++at_;
    state_ = State::kAfter;
    has_complained_ = false;
    return true;
  }
  const char* key_end = *at_ == '"' ? json::skip_string(at_) : nullptr;
  const char* colon = key_end != nullptr ? json::skip_space(key_end) : at_;
  if (key_end == nullptr || *colon != ':') {
    if (rest().size() < kJunkOverlap && rest().find('}') == kNowhere) return false;
    if (rest().size() < kLongestPreamble && !piece_.is_last) return false;
    state_ = State::kJunk;
    return true;
  }
  const std::string_view key(at_ + 1, key_end - 1);
  const char* value = json::skip_space(colon + 1);
  if (key == kEventsKey.substr(1, kEventsKey.size() - 2) && *value == '[') {
    at_ = value + 1;
    state_ = State::kEvents;
    commas_ = 1;
    return has_list_ = is_list_empty_ = true;
  }
  if (!has_list_ && first_keys_.size() < kKeysKept) {
    if (first_keys_.empty() || first_keys_.back() != key) first_keys_.emplace_back(key);
    if (is_known_foreign(first_keys_)) throw Refusal(describe_object(first_keys_));
  }
  bool is_huge = false;
  const char* end = json::skip_value(value, 0, is_huge);
  if (const char next = end != nullptr ? *json::skip_space(end) : ' '; next == ',' || next == '}') {
    outside_.on_member(key, {value, end});
    at_ = end;
    return true;
  }
  const Repair fixed = repair({value, piece_.text.end()}, Place::kTopLevelValue, piece_.is_last);
  if (fixed.outcome == Repair::Outcome::kTooDeep) refuse_depth();
  // A number that the text ends with may have lost digits.
  if (fixed.outcome == Repair::Outcome::kIncomplete || value + fixed.length == piece_.text.end()) {
    return false;
  }
  if (fixed.outcome == Repair::Outcome::kHopeless) {
    state_ = State::kJunk;
    return true;
  }
  if (fixed.faults != 0) note(fixed.faults);
  outside_.on_member(key, fixed.valid.text());
  at_ = value + fixed.length;
  return true;
}

bool Walker::events() {
  for (;;) {
    for (; json::is_space(*at_) || *at_ == ','; ++at_) commas_ += *at_ == ',' ? 1 : 0;
    if (*at_ != '{') break;
    // Lines have no commas, and a walker that guesses cannot know whether it is in such a file.
    if (commas_ != 1 && is_guessing_) return false;
    Faults faults = commas_ == 1 || form_ == Form::kLines ? 0 : only(Fault::kComma);
    const char* end = parser_.parse(at_, piece_.position.byte, batch_, faults);
    if (end == nullptr) return damaged_event();
    if (static_cast<size_t>(end - at_) > kMaxEventBytes) refuse_size();
    if (faults != 0) note(faults);
    at_ = end;
    commas_ = 0;
    is_list_empty_ = false;
  }
  if (at_ == piece_.text.end() || is_guessing_) return false;
  if (*at_ != ']') {
    state_ = State::kJunk;
    return true;
  }
  if (commas_ != (is_list_empty_ ? 1 : 0)) note(only(Fault::kComma));
  ++at_;
  state_ = form_ == Form::kObject ? State::kMembers : State::kAfter;
  return true;
}

bool Walker::damaged_event() {
  Repair fixed = repair(rest(), Place::kEvent, piece_.is_last);
  if (fixed.outcome == Repair::Outcome::kIncomplete) return false;
  if (fixed.outcome == Repair::Outcome::kRepaired &&
      parser_.parse(fixed.valid.text().data(), piece_.position.byte, batch_, fixed.faults) !=
          nullptr) {
    note(fixed.faults);
    at_ += fixed.length;
    commas_ = 0;
    is_list_empty_ = false;
    return true;
  }
  if (fixed.outcome == Repair::Outcome::kTooDeep) {
    if (is_guessing_) return false;
    refuse_depth();
  }
  state_ = State::kJunk;
  return true;
}

bool Walker::junk() {
  if (!std::exchange(has_complained_, true)) note(only(Fault::kUnreadable));
  const std::string_view text = rest();
  const auto resume = [&](size_t at, State state) {
    at_ += at;
    state_ = state;
    commas_ = 1;
    is_list_empty_ = true;
    has_complained_ = false;
    return true;
  };
  const bool is_in_list = has_list_ || is_guessing_ || form_ != Form::kObject;
  for (size_t at = 1; at < text.size(); ++at) {
    if (is_in_list ? text[at] == '{' && is_event_start(text, at)
                   : text.substr(at).starts_with(kEventsKey)) {
      return resume(at, is_in_list ? State::kEvents : State::kMembers);
    }
  }
  if (!piece_.is_last) {
    at_ += text.size() - std::min(text.size(), kJunkOverlap);
    return false;
  }
  // It was the last event. The list ends at a bracket after a brace or at the start of a line.
  for (size_t at = 0; is_in_list && (at = text.find_first_of("}\n", at)) != kNowhere;) {
    at = json::skip_space(&text[at] + 1) - at_;
    if (at_[at] == ']') return resume(at, State::kEvents);
  }
  return false;
}

// Traces that `cat` has joined are further processes.
bool Walker::after() {
  while (json::is_space(*at_) || (*at_ == '\0' && at_ != piece_.text.end())) ++at_;
  if (rest().empty() || (rest().size() < kJunkOverlap && !piece_.is_last)) return false;
  if ((has_list_ || form_ != Form::kObject) && opens_event(at_)) {
    // Stray brackets had only seemed to close the list.
    if (!std::exchange(has_complained_, false)) note(only(Fault::kUnreadable));
    state_ = State::kEvents;
    commas_ = 1;
    return true;
  }
  if (opens_document(at_)) {
    outside_.on_further_document();
    has_complained_ = false;
    open_document();
    return true;
  }
  if (!std::exchange(has_complained_, true)) note(only(Fault::kUnreadable));
  at_ += std::min(rest().find('\n'), rest().size());
  return true;
}

size_t Walker::walk(const Piece& piece) {
  piece_ = piece;
  at_ = piece.text.data();
  counted_ = piece.position;
  for (bool goes_on = true; goes_on;) {
    switch (state_) {
      case State::kStart:
        goes_on = start();
        break;
      case State::kMembers:
        goes_on = member();
        break;
      case State::kEvents:
        goes_on = events();
        break;
      case State::kJunk:
        goes_on = junk();
        break;
      case State::kAfter:
        goes_on = after();
        break;
    }
  }
  if (!is_guessing_ && rest().size() > kMaxEventBytes) refuse_size();
  const bool is_whole = state_ == State::kAfter || (form_ == Form::kLines && rest().empty());
  if (piece.is_last && !is_whole) {
    // In junk, the event that the cut went through has been counted.
    const bool loses_event = state_ == State::kEvents && !rest().empty();
    damage_.note_cut(position(), loses_event);
  }
  return static_cast<size_t>(at_ - piece.text.data());
}

}  // namespace opscope::kineto
