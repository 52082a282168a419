// The fast path: checks one event's JSON and finds the values that matter, in a single pass.
//
// A trace repeats the same few layouts. So the text between two values, such as `, "dur": `, is
// parsed only once: after that it is predicted from the one before it, and compared as a whole.
#pragma once

#include <array>
#include <deque>
#include <string_view>
#include <unordered_map>

namespace opscope::kineto {

enum class JsonKey : uint8_t {
  kOther,
  kPhase,
  kCategory,
  kName,
  kPid,
  kTid,
  kTime,
  kDuration,
  kId,
  // In args.
  kSequence,
  kForwardThread,
  kCorrelation,
  kDevice,
  kStream,
  kBytes,
  kAddress,
  kDeviceType,
  kTotalBytes,
  kLabel,
  kPayload,
  kSizes,
  kTypes,
  kValues,
  kStack,
  kArgs,
  kClose,
};

class EventScanner {
 public:
  /// Takes an event's opening brace, in padded text. Returns its end, or null if it is not JSON.
  const char* scan(const char* at);

  [[nodiscard]] bool has(JsonKey key) const {
    return (present_ >> static_cast<size_t>(key) & 1U) != 0;
  }
  /// As it is written; empty if the event lacks it.
  [[nodiscard]] std::string_view operator[](JsonKey key) const {
    return has(key) ? values_[static_cast<size_t>(key)] : std::string_view();
  }
  [[nodiscard]] bool has_huge_integer() const { return has_huge_integer_; }
  /// If not, each string value holds just what stands between its quotes.
  [[nodiscard]] bool has_escapes() const { return has_escapes_; }

 private:
  /// What lies between two values of an object, or between a brace and a value.
  struct Separator {
    std::array<char, 48> text = {};
    uint64_t mask = 0;  // A bit for each byte of the text.
    std::array<Separator*, 3> successors = {};
    uint32_t size = 0;
    JsonKey key = JsonKey::kOther;
  };

  struct ObjectLayouts {
    Separator start;
    Separator unknown;  // Stands for one that is not remembered.
    std::unordered_map<std::string_view, Separator*> known;
  };

  template <bool kInArgs>
  const char* scan_object(const char* at);
  Separator* learn(Separator& previous, const char* at, bool in_args);

  std::array<ObjectLayouts, 2> layouts_;
  std::deque<Separator> separators_;
  std::array<std::string_view, static_cast<size_t>(JsonKey::kClose)> values_;
  uint32_t present_ = 0;
  bool has_huge_integer_ = false;
  bool has_escapes_ = false;
};

}  // namespace opscope::kineto
