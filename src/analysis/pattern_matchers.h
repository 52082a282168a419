// Recognises patterns in a sequence of calls or of kernels, from their names and times alone.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

namespace opscope::analysis {

/// What a name means to the patterns.
enum class CallRole : uint8_t {
  kOther,
  kBatchedProduct,
  kOtherProduct,
  kSoftmax,
  kDropout,
  kCopy,
  kCat,
  kNanCheck,
  kAnyTrue,
  kListCall,
  kMathAttention,
  // Of outermost calls.
  kCast,
  kLayoutChange,
  kClone,
  kAttention,
  kBuiltInTransformer,
  // Of scopes.
  kAnomalyStack,
  kNextBatch,
  // Of device work.
  kFloat64Kernel,
  kFloat32Kernel,
  kTf32Kernel,
  kPageableCopy,
  kOtherTransfer,
};

CallRole role_of_call(std::string_view name);
CallRole role_of_work(std::string_view name);

/// A batched product, a softmax and another batched product, in forward or in backward.
class AttentionMatcher {
 public:
  struct Match {
    int64_t first_product_ns = 0;
    int64_t between_ns = 0;
    bool has_softmax = false;
    bool has_dropout = false;
  };

  /// Takes every call, with its own time. The second product completes a match.
  std::optional<Match> add(CallRole role, int64_t ns) {
    constexpr int kMostCallsBetween = 256;
    if (role == CallRole::kBatchedProduct) [[unlikely]] {
      const bool is_complete = calls_left_ > 0 && match_.has_softmax;
      const Match ended = match_;
      match_ = {ns};
      calls_left_ = kMostCallsBetween;
      return is_complete ? std::optional(ended) : std::nullopt;
    }
    if (calls_left_ == 0) return std::nullopt;
    calls_left_ = role == CallRole::kOtherProduct ? 0 : calls_left_ - 1;
    match_.between_ns += ns;
    match_.has_softmax |= role == CallRole::kSoftmax;
    match_.has_dropout |= role == CallRole::kDropout;
    return std::nullopt;
  }

 private:
  Match match_;
  int calls_left_ = 0;
};

/// Whether sizes keep rising, though they may start again. Times can stand in for sizes: the least
/// of a few is hardly noisy.
class GrowthMatcher {
 public:
  void add(double size, bool is_exact) {
    least_ = count_ == 0 ? size : std::min(least_, size);
    if (++count_ < (is_exact ? 2 : 6)) return;
    if (previous_) ++(least_ > *previous_ ? rises_ : others_);
    previous_ = least_;
    count_ = 0;
  }

  /// By chance half of them rise, with a variance of a twelfth of their number.
  [[nodiscard]] bool grows() const { return rises_ >= 12 && rises_ >= 3 * others_; }

 private:
  double least_ = 0;
  int count_ = 0;
  std::optional<double> previous_;
  uint64_t rises_ = 0;
  uint64_t others_ = 0;
};

}  // namespace opscope::analysis
