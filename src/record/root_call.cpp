#include "record/root_call.h"

#include <algorithm>

#include "format/codec.h"

namespace opscope::record {
namespace {

// Values of torch's ScalarType.
constexpr uint64_t kInt32 = 3;
constexpr uint64_t kInt64 = 4;

// Without a cache among the arguments, fewer could be short sequences that happen to come together.
constexpr uint64_t kContinuationsWithoutState = 3;

}  // namespace

TokenInputs TokenInputs::of(std::string_view tensors) {
  TokenInputs inputs;
  TokenInputs embeddings;
  format::RecordDecoder in(tensors);
  const auto next = [&in] {
    uint64_t number = 0;
    in.get_varint(number);
    return number;
  };
  while (!in.at_end()) {
    if (next() != static_cast<uint64_t>(format::ValueTag::kTensor)) continue;
    const uint64_t dtype = next();
    const uint64_t rank = next();
    uint64_t length_plus_one = 0;  // The second size.
    for (uint64_t i = 0; i < rank && !in.at_end(); ++i) {
      if (const uint64_t size_plus_one = next(); i == 1) length_plus_one = size_plus_one;
    }
    if (length_plus_one == 0) continue;
    if (rank == 3 && embeddings.longest == 0) {
      embeddings = {length_plus_one == 2, true, false, length_plus_one - 1};
    } else if (rank == 2 && (dtype == kInt32 || dtype == kInt64)) {
      inputs.has_one_token |= length_plus_one == 2;
      inputs.longest = std::max(inputs.longest, length_plus_one - 1);
    }
  }
  return inputs.longest != 0 ? inputs : embeddings;
}

const CallClass* GenerationTracker::add(RootCall& call) {
  const bool is_same_recording = call.epoch == previous_.epoch;
  if (is_same_recording && call.role < previous_.role) return nullptr;  // Such as a softmax.
  const TokenInputs& now = call.inputs;
  const TokenInputs& before = previous_.inputs;
  const bool has_same_state = now.state != nullptr && now.state == before.state;
  const bool follows_prompt =
      (has_same_state && !now.are_embeddings) || (before.longest > 1 && !before.has_one_token);
  const bool follows_token =
      now.longest >= before.longest && call.call_class.signature == previous_.call_class.signature;
  const bool takes_next_token =
      now.has_one_token && (continuations_ == 0 ? follows_prompt : follows_token);
  const bool takes_longer_sequence = now.is_in_own_method && before.is_in_own_method &&
                                     before.longest != 0 && now.longest == before.longest + 1;
  const bool continues = is_same_recording && (takes_next_token || takes_longer_sequence) &&
                         call.call_class.module == first_.module &&
                         call.call_class.method == first_.method;
  previous_ = call;
  if (!continues) {
    first_ = call.call_class;
    continuations_ = 0;
    return nullptr;
  }
  call.call_class.flags |= format::kContinues;
  ++continuations_;
  const bool is_sure = continuations_ == kContinuationsWithoutState ||
                       (has_same_state && continuations_ < kContinuationsWithoutState);
  return is_sure ? &first_ : nullptr;
}

}  // namespace opscope::record
