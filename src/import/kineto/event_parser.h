// Knows what Kineto's and Chrome's events mean, in each of their schemas, and makes items of them.
#pragma once

#include "import/kineto/damage.h"
#include "import/kineto/item.h"
#include "import/kineto/scanner.h"

namespace opscope::kineto {

inline constexpr std::string_view kStepPrefix = "ProfilerStep#";
inline constexpr std::string_view kModulePrefix = "nn.Module: ";

/// Whether a Python frame, such as "train.py(12): step", is the user's and not PyTorch's.
bool is_users_frame(std::string_view frame);

/// Each thread has its own.
class EventParser {
 public:
  /// With `keeps_json`, every event gets an item and keeps its text.
  EventParser(Texts& texts, bool keeps_json) : texts_(texts), keeps_json_(keeps_json) {}

  /// Takes an event's opening brace, and returns its end. Null, with no effect, if it is not JSON.
  /// `position_bytes` is roughly how far into the file it lies.
  const char* parse(const char* at, uint64_t position_bytes, ItemBatch& batch, Faults& faults);

 private:
  [[nodiscard]] std::string_view text(Key key);
  std::string_view decoded(std::string_view value);
  [[nodiscard]] int64_t integer(Key key, int64_t otherwise) const;
  int64_t identity(Key key);
  Kind kind_of_span();
  Kind kind_of(char phase);
  bool read_times(char phase, Item& item, Faults& faults) const;
  void read_detail(uint64_t position_bytes, Item& item);
  void read_fields(uint64_t position_bytes, Item& item);

  Scanner scanner_;
  Texts::Cache texts_;
  bool keeps_json_;
  std::string scratch_;
};

}  // namespace opscope::kineto
