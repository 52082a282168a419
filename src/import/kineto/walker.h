// Follows the structure of a trace through its text, which comes in pieces: hands events to a
// parser, sends damaged ones through repair, and finds its footing again after what is beyond it.
#pragma once

#include <functional>
#include <stdexcept>

#include "import/kineto/event_parser.h"

namespace opscope::kineto {

inline constexpr size_t kMaxEventBytes = size_t{16} << 20U;

/// Why a text cannot be read, worded to follow its file's name.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A padded piece of the text.
struct Piece {
  std::string_view text;
  Position position;  // Of its start.
  bool is_last = false;
};

class Walker {
 public:
  /// Told of what lies outside the list of events. The batch holds the events before it.
  struct Outside {
    std::function<void(std::string_view key, std::string_view json)> on_member;
    std::function<void()> on_further_document;
  };

  /// From the start of a file.
  Walker(EventParser& parser, ItemBatch& batch, Damage& damage, Outside outside);
  /// From what is guessed to be the start of an event. Such a walker stops at anything unusual.
  Walker(EventParser& parser, ItemBatch& batch, Damage& damage);

  /// Returns how many bytes it has dealt with. The rest must start the next piece. Throws Refusal.
  size_t walk(const Piece& piece);

  /// Whether an event may come next, so that a guess of that was right.
  [[nodiscard]] bool expects_event() const { return state_ == State::kEvents && commas_ == 1; }
  /// Carries on where a walker that guessed right has stopped.
  void follow(const Walker& guesser);
  [[nodiscard]] bool has_list() const { return has_list_; }
  [[nodiscard]] const std::vector<std::string>& first_keys() const { return first_keys_; }

 private:
  enum class State : uint8_t { kStart, kMembers, kEvents, kJunk, kAfter };
  enum class Form : uint8_t { kObject, kArray, kLines };

  // Each moves at_ on, and returns false if it cannot without more text.
  bool start();
  bool member();
  bool events();
  bool damaged_event();
  bool junk();
  bool after();

  void open_document();
  void note(Faults faults);
  Position position();
  [[noreturn]] void refuse_size();
  [[noreturn]] void refuse_depth();
  [[nodiscard]] std::string_view rest() const { return {at_, piece_.text.end()}; }

  EventParser& parser_;
  ItemBatch& batch_;
  Damage& damage_;
  Outside outside_;
  bool is_guessing_ = false;
  State state_ = State::kStart;
  Form form_ = Form::kObject;
  uint64_t commas_ = 0;  // Since the last event. The start of the list counts as one.
  bool is_list_empty_ = true;
  bool has_list_ = false;
  bool has_complained_ = false;  // Of the junk that it is in.
  std::vector<std::string> first_keys_;

  Piece piece_;
  const char* at_ = nullptr;
  Position counted_;  // Lines are counted only when a position is needed.
};

}  // namespace opscope::kineto
