// The type of a value in a graph. Any property of a tensor may be unknown.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace opscope::graph {

using Dimensions = std::vector<int64_t>;
inline constexpr int64_t kUnknown = -1;

enum class TypeKind : uint8_t { kTensor, kBool, kInt, kFloat, kNone, kAny };

struct Type {
  TypeKind kind = TypeKind::kTensor;
  std::string dtype = {};                  // As torch spells it. Empty if unknown.
  std::string device = {};                 // Likewise.
  std::optional<Dimensions> sizes = {};    // Absent if even the rank is unknown.
  Dimensions strides = {};                 // One for each size.
  std::optional<bool> requires_grad = {};  // Absent if unknown.

  bool operator==(const Type&) const = default;

  [[nodiscard]] bool is_tensor() const { return kind == TypeKind::kTensor; }
  /// Whether dtype, device, sizes and strides are all known.
  [[nodiscard]] bool is_complete() const;
  /// The sizes, or none if the rank is unknown.
  [[nodiscard]] const Dimensions& shape() const;
  /// For a complete type.
  [[nodiscard]] int64_t element_count() const;
};

/// What both types have in common: whatever differs becomes unknown.
Type merge(const Type& a, const Type& b);

/// The strides of a contiguous tensor, as far as `sizes` decides them.
Dimensions contiguous_strides(const Dimensions& sizes);

}  // namespace opscope::graph
