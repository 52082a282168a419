// Parses one event, in any of Kineto's and Chrome's schemas, into a ParsedEvent.
#pragma once

#include "import/kineto/fault_log.h"
#include "import/kineto/parsed_event.h"
#include "import/kineto/scanner.h"
#include "import/kineto/shared_string_pool.h"

namespace opscope::kineto {

inline constexpr std::string_view kStepPrefix = "ProfilerStep#";
inline constexpr std::string_view kModulePrefix = "nn.Module: ";
inline constexpr std::string_view kForwardSuffix = "): forward";

/// Whether a Python frame, such as "train.py(12): step", is the user's and not PyTorch's.
bool is_users_frame(std::string_view frame);

/// Each thread has its own.
class EventParser {
 public:
  /// With `keeps_json`, no event is ignored, and each keeps its text.
  EventParser(SharedStringPool& strings, bool keeps_json)
      : strings_(strings), keeps_json_(keeps_json) {}

  /// Takes an event's opening brace, and returns its end. Null, with no effect, if it is not JSON.
  /// `position_bytes` is roughly how far into the file it lies.
  const char* parse(const char* at, uint64_t position_bytes, ParsedBatch& batch, Faults& faults);

 private:
  [[nodiscard]] std::string_view text(JsonKey key);
  std::string_view decoded(std::string_view value);
  [[nodiscard]] int64_t integer(JsonKey key, int64_t otherwise) const;
  int64_t identity(JsonKey key);
  Category category_of_span();
  Category category_of(char phase);
  bool read_times(char phase, ParsedEvent& parsed, Faults& faults) const;
  void read_detail(uint64_t position_bytes, ParsedEvent& parsed);
  void read_fields(uint64_t position_bytes, ParsedEvent& parsed);

  EventScanner scanner_;
  SharedStringPool::ThreadCache strings_;
  bool keeps_json_;
  std::string scratch_;
};

}  // namespace opscope::kineto
