// What one argument of one call site was, over all its calls. Its size does not grow with them.
#pragma once

#include "model/observer.h"

namespace opscope::views {

class MergedArgument {
 public:
  MergedArgument() = default;
  explicit MergedArgument(const Argument& argument);

  void merge(const MergedArgument& other);
  /// Whether merging it would change nothing. Allocates nothing.
  [[nodiscard]] bool covers(const Argument& argument) const;

  [[nodiscard]] const std::string& name() const { return name_; }
  /// "float32[8, *, 768]", or with the ranges "float32[8, 16..128, 768]".
  [[nodiscard]] std::string text(bool with_ranges) const;

  void serialize(auto& archive) {
    archive(name_, values_, has_more_values_, tensors_, list_lengths_);
  }

 private:
  using Range = std::pair<int64_t, int64_t>;

  struct Tensor {
    std::vector<std::string> dtypes;
    std::vector<Range> sizes;
    bool rank_varies = false;

    void merge(const Tensor& other);
    [[nodiscard]] bool covers(const TensorType& type) const;
    [[nodiscard]] std::string text(bool with_ranges) const;
    void serialize(auto& archive) { archive(dtypes, sizes, rank_varies); }
  };

  std::string name_;
  std::vector<std::string> values_;
  bool has_more_values_ = false;
  std::vector<Tensor> tensors_;        // One, unless it is a list.
  std::optional<Range> list_lengths_;  // Of a list of tensors.
};

}  // namespace opscope::views
