#include "export/stack_tree.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/unicode.h"

namespace opscope::exporter {

uint32_t StackTree::child(uint32_t parent, std::string_view frame) {
  const uint32_t name = frames_.intern(frame);
  const auto [found, is_new] =
      children_.try_emplace(uint64_t{parent} << 32U | name, static_cast<uint32_t>(nodes_.size()));
  if (is_new) nodes_.push_back({parent, name});
  return found->second;
}

uint32_t StackTree::append(uint32_t parent, const StackTree& other, uint32_t stack,
                           uint32_t above) {
  std::vector<uint32_t> names;
  for (; stack != above; stack = other.nodes_[stack].parent)
    names.push_back(other.nodes_[stack].name);
  for (; !names.empty(); names.pop_back())
    parent = child(parent, other.frames_.strings()[names.back()]);
  return parent;
}

void StackTree::write_folded(io::OutputFile& out) const {
  std::vector<std::string> frames;
  for (const std::string& frame : frames_.strings()) {
    std::ranges::replace(frames.emplace_back(frame.empty() ? "(unnamed)" : io::printable(frame)),
                         ';', ',');
  }
  std::vector<std::string_view> line;
  for (uint32_t stack = 1; stack < nodes_.size(); ++stack) {
    if (nodes_[stack].self_ns <= 0) continue;
    line.clear();
    for (uint32_t at = stack; at != kRoot; at = nodes_[at].parent) {
      line.emplace_back(frames[nodes_[at].name]);
    }
    out.write(
        fmt::format("{} {}\n", fmt::join(line.rbegin(), line.rend(), ";"), nodes_[stack].self_ns));
  }
}

}  // namespace opscope::exporter
