// A root call is one run of a model: a module's call from outside any other, or a method such as
// `forward` or `decode` that the program calls itself. Steps and kinds of work are made of these.
#pragma once

#include <compare>
#include <cstdint>
#include <string_view>

#include "record/ids.h"

namespace opscope::record {

/// Beside a module of a later role, one of an earlier role is auxiliary, and ends no step.
enum class ModuleRole : uint8_t { kLoss, kWithoutParameters, kModel };

/// Calls of one class are work of one kind.
struct CallClass {
  ModuleId module = ModuleId::kNone;
  NameId method = {};
  uint8_t flags = 0;       // format::CallFlags
  uint64_t signature = 0;  // Stands for the count of its arguments and their keywords.

  auto operator<=>(const CallClass&) const = default;
};

/// What a call's arguments show of generation. Tokens are an integer tensor of two dimensions,
/// or failing that embeddings: the first tensor of three.
struct TokenInputs {
  bool has_one_token = false;  // For each sequence.
  bool are_embeddings = false;
  bool is_in_own_method =
      false;                    // Such as `generate`, which may pass the whole sequence each time.
  uint64_t longest = 0;         // Such as an attention mask's length. Zero without tokens.
  const void* state = nullptr;  // An object of the program's own, such as a key-value cache.

  /// From tensors that are encoded as arguments.
  static TokenInputs of(std::string_view tensors);
};

struct RootCall {
  CallClass call_class;
  ModuleRole role = ModuleRole::kModel;
  bool may_end_step = true;
  TokenInputs inputs = {};
  uint64_t epoch = 0;        // The recorder's, which the ids are of.
  uint64_t start_ticks = 0;  // Zero if nothing recorded its start.
  uint64_t end_ticks = 0;
};

/// Follows one thread's calls, and finds those that generate one token after another.
class GenerationTracker {
 public:
  /// Adds format::kContinues to the flags of a call that does. Returns the class of the call that
  /// began the series once that is sure to be a generation, and otherwise null.
  const CallClass* add(RootCall& call);

 private:
  RootCall previous_ = {.role = ModuleRole::kLoss};
  CallClass first_;
  uint64_t continuations_ = 0;
};

}  // namespace opscope::record
