// Follows the structure of a trace through its text, which comes in pieces: hands events to a
// parser, sends damaged ones through repair, and skips to the next event where repair fails.
#pragma once

#include <functional>
#include <stdexcept>

#include "import/kineto/event_parser.h"

namespace opscope::kineto {

inline constexpr size_t kMaxEventBytes = size_t{16} << 20U;

/// Why a text cannot be read, worded to follow its file's name.
class NotReadable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A padded piece of the text.
struct TextPiece {
  std::string_view text;
  TextPosition position;  // Of its start.
  bool is_last = false;
};

class Tokenizer {
 public:
  /// Told of what lies outside the list of events. The batch holds the events before it.
  struct TopLevelCallbacks {
    std::function<void(std::string_view key, std::string_view json)> on_member;
    std::function<void()> on_further_document;
  };

  /// From the start of a file.
  Tokenizer(EventParser& parser, ParsedBatch& batch, FaultLog& fault_log,
            TopLevelCallbacks callbacks);
  /// A speculative one, from what seems to start an event. It stops at anything unusual.
  Tokenizer(EventParser& parser, ParsedBatch& batch, FaultLog& fault_log);

  /// Returns how many bytes it consumed. The rest must start the next piece. Throws NotReadable.
  size_t tokenize(const TextPiece& piece);

  /// Whether an event may come next, so that a speculative tokenizer started rightly.
  [[nodiscard]] bool expects_event() const {
    return state_ == TokenizerState::kEvents && commas_ == 1;
  }
  /// Carries on where such a tokenizer has stopped.
  void follow(const Tokenizer& speculative);
  [[nodiscard]] bool has_list() const { return has_list_; }
  [[nodiscard]] const std::vector<std::string>& first_keys() const { return first_keys_; }

 private:
  enum class TokenizerState : uint8_t { kStart, kMembers, kEvents, kUnreadable, kAfter };
  enum class TraceLayout : uint8_t { kObject, kArray, kLines };

  // Each moves at_ on, and returns false if it cannot without more text.
  bool start();
  bool member();
  bool events();
  bool damaged_event();
  bool skip_unreadable();
  bool after();

  void open_document();
  void note(Faults faults);
  TextPosition position();
  [[noreturn]] void fail_too_large();
  [[noreturn]] void fail_too_deep();
  [[nodiscard]] std::string_view rest() const { return {at_, piece_.text.end()}; }

  EventParser& parser_;
  ParsedBatch& batch_;
  FaultLog& fault_log_;
  TopLevelCallbacks callbacks_;
  bool is_speculative_ = false;
  TokenizerState state_ = TokenizerState::kStart;
  TraceLayout layout_ = TraceLayout::kObject;
  uint64_t commas_ = 0;  // Since the last event. The start of the list counts as one.
  bool is_list_empty_ = true;
  bool has_list_ = false;
  bool has_noted_unreadable_ = false;  // Of the unreadable text that it is in.
  std::vector<std::string> first_keys_;

  TextPiece piece_;
  const char* at_ = nullptr;
  TextPosition counted_;  // Lines are counted only when a position is needed.
};

}  // namespace opscope::kineto
