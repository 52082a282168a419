// What one argument of one call site was, over all its calls. Its size does not grow with them.
#pragma once

#include <optional>

#include "model/event.h"

namespace opscope::analysis {

using SizeRange = std::pair<int64_t, int64_t>;  // The least and the greatest.

struct MergedTensor {
  std::vector<std::string> dtypes;
  std::vector<SizeRange> sizes;
  bool rank_varies = false;

  void merge(const MergedTensor& other);
  [[nodiscard]] bool covers(const TensorType& type) const;
  void serialize(auto& archive) { archive(dtypes, sizes, rank_varies); }
};

struct MergedArgument {
  std::string name;
  std::vector<std::string> values;
  bool has_more_values = false;
  std::vector<MergedTensor> tensors;      // One, unless it is a list.
  std::optional<SizeRange> list_lengths;  // Of a list of tensors.

  MergedArgument() = default;
  explicit MergedArgument(const Argument& argument);

  void merge(const MergedArgument& other);
  /// Whether merging it would change nothing. Allocates nothing.
  [[nodiscard]] bool covers(const Argument& argument) const;
  void serialize(auto& archive) { archive(name, values, has_more_values, tensors, list_lengths); }
};

}  // namespace opscope::analysis
