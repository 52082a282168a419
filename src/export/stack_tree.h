// Distinct stacks of named frames, as a tree, with the time of each.
#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "io/output_file.h"
#include "model/string_pool.h"

namespace opscope::exporter {

class StackTree {
 public:
  static constexpr uint32_t kRoot = 0;

  struct Node {
    uint32_t parent = kRoot;
    uint32_t name = 0;
    int64_t self_ns = 0;
  };

  /// Parents come before their children.
  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  uint32_t child(uint32_t parent, std::string_view frame);
  /// Adds the frames of another tree's stack that lie below `above`.
  uint32_t append(uint32_t parent, const StackTree& other, uint32_t stack, uint32_t above = kRoot);
  void charge(uint32_t stack, int64_t ns) { nodes_[stack].self_ns += ns; }

  /// A line for each stack that has time.
  void write_folded(io::OutputFile& out) const;

 private:
  StringPool frames_;
  std::vector<Node> nodes_ = {{}};
  std::unordered_map<uint64_t, uint32_t> children_;  // By parent and name.
};

}  // namespace opscope::exporter
