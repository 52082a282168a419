#include "analysis/region_pairing.h"

#include <set>

namespace opscope::analysis {
namespace {

constexpr size_t kDeepestWrapper = 4;

/// One side's regions, below one more that stands for the program.
class RegionTree {
 public:
  explicit RegionTree(std::span<const ProfiledRegion> regions)
      : regions_(regions), children_(regions.size() + 1) {
    for (size_t i = 0; i < regions.size(); ++i) children_[parent(i)].push_back(i);
  }

  [[nodiscard]] size_t top() const { return regions_.size(); }
  [[nodiscard]] size_t parent(size_t node) const { return std::min(regions_[node].parent, top()); }
  [[nodiscard]] const std::vector<size_t>& children(size_t node) const { return children_[node]; }
  [[nodiscard]] const std::string& type(size_t node) const { return regions_[node].region.type; }

  /// What its parent calls it.
  [[nodiscard]] std::pair<RegionKind, std::string_view> name(size_t node) const {
    const CodeRegion& region = regions_[node].region;
    if (parent(node) == top()) return {region.kind, region.root};
    const size_t above = regions_[parent(node)].region.path.size();
    return {region.kind, std::string_view(region.path).substr(above == 0 ? 0 : above + 1)};
  }

  /// The node and those a few levels below it, the outer ones first.
  [[nodiscard]] std::vector<size_t> with_inner(size_t node) const {
    std::vector<size_t> found = {node};
    for (size_t depth = 0, first = 0; depth < kDeepestWrapper; ++depth) {
      for (const size_t end = found.size(); first < end; ++first) {
        found.insert(found.end(), children_[found[first]].begin(), children_[found[first]].end());
      }
    }
    return found;
  }

  /// From `outer` down to `inner`, with both.
  [[nodiscard]] std::vector<size_t> chain(size_t outer, size_t inner) const {
    std::vector<size_t> found = {inner};
    while (found.front() != outer) found.insert(found.begin(), parent(found.front()));
    return found;
  }

 private:
  std::span<const ProfiledRegion> regions_;
  std::vector<std::vector<size_t>> children_;
};

class RegionPairing {
 public:
  RegionPairing(std::span<const ProfiledRegion> before, std::span<const ProfiledRegion> after)
      : trees_{RegionTree(before), RegionTree(after)} {}

  std::vector<RegionPair> run() {
    std::array<std::vector<size_t>, 2> roots = {trees_[0].children(trees_[0].top()),
                                                trees_[1].children(trees_[1].top())};
    pair_by_name(roots, kNoNode);
    for (const size_t side : {0, 1}) pair_roots_with_inner(roots, side);
    add_unpaired(roots, kNoNode);
    for (size_t pair = 0; pair < pairs_.size(); ++pair) pair_children(pair);
    return std::move(pairs_);
  }

 private:
  using Nodes = std::array<std::vector<size_t>, 2>;

  /// How much a node of one side looks like `other` of the other side.
  [[nodiscard]] size_t likeness(size_t side, size_t node, size_t other) const {
    const RegionTree& own = trees_.at(side);
    const RegionTree& others = trees_.at(1 - side);
    std::set<std::pair<std::string_view, std::string_view>> wanted;
    for (const size_t it : others.children(other))
      wanted.emplace(others.name(it).second, others.type(it));
    const auto same = std::ranges::count_if(own.children(node), [&](size_t it) {
      return wanted.contains({own.name(it).second, own.type(it)});
    });
    const bool are_leaves = wanted.empty() && own.children(node).empty();
    const bool has_same_type = own.type(node) == others.type(other);
    return 2 * same + (has_same_type && (same != 0 || are_leaves) ? 1 : 0);
  }

  /// The node at or inside `outer` that looks most like `other`, and how much.
  [[nodiscard]] std::pair<size_t, size_t> most_alike(size_t side, size_t outer,
                                                     size_t other) const {
    std::pair best(outer, likeness(side, outer, other));
    if (best.second > 2 * trees_.at(1 - side).children(other).size()) return best;
    for (const size_t inner : trees_.at(side).with_inner(outer)) {
      if (const size_t it = likeness(side, inner, other); it > best.second) best = {inner, it};
    }
    return best;
  }

  size_t add(Nodes sides, size_t parent) {
    for (const size_t side : {0, 1})
      placed_.at(side).insert(sides.at(side).begin(), sides.at(side).end());
    pairs_.push_back({std::move(sides), parent});
    return pairs_.size() - 1;
  }

  /// Takes those that it pairs out of `nodes`.
  void pair_by_name(Nodes& nodes, size_t parent) {
    std::map<std::pair<RegionKind, std::string_view>, size_t> after;
    for (const size_t node : nodes[1]) after.emplace(trees_[1].name(node), node);
    for (const size_t node : nodes[0]) {
      const auto same = after.extract(trees_[0].name(node));
      if (!same) continue;
      const auto [old_inner, old_likeness] = most_alike(0, node, same.mapped());
      const auto [new_inner, new_likeness] = most_alike(1, same.mapped(), node);
      const bool is_unwrapped = old_likeness > new_likeness;
      add({trees_[0].chain(node, is_unwrapped ? old_inner : node),
           trees_[1].chain(same.mapped(), is_unwrapped ? same.mapped() : new_inner)},
          parent);
    }
    drop_placed(nodes);
  }

  /// Pairs roots of the other side with what roots of this side wrap.
  void pair_roots_with_inner(Nodes& roots, size_t side) {
    for (const size_t other : roots.at(1 - side)) {
      for (const size_t root : roots.at(side)) {
        if (placed_.at(side).contains(root)) continue;
        const auto [inner, alike] = most_alike(side, root, other);
        if (alike == 0 || most_alike(1 - side, other, root).second > alike) continue;
        size_t parent = kNoNode;
        for (const size_t node : trees_.at(side).chain(root, inner)) {
          Nodes pair;
          pair.at(side) = {node};
          if (node == inner) pair.at(1 - side) = {other};
          parent = add(std::move(pair), parent);
        }
        break;
      }
    }
    drop_placed(roots);
  }

  void pair_children(size_t pair) {
    Nodes inner;
    Nodes others;  // Of the wrappers, such as an adapter's own layers.
    for (const size_t side : {0, 1}) {
      const std::vector<size_t>& chain = pairs_[pair].sides.at(side);
      for (const size_t node : chain) {
        const std::vector<size_t>& children = trees_.at(side).children(node);
        std::ranges::copy(children,
                          std::back_inserter((node == chain.back() ? inner : others).at(side)));
      }
    }
    drop_placed(inner);
    drop_placed(others);
    pair_by_name(inner, pair);
    add_unpaired(inner, pair);
    add_unpaired(others, pair);
  }

  void add_unpaired(const Nodes& nodes, size_t parent) {
    for (const size_t node : nodes[0]) add({{{node}, {}}}, parent);
    for (const size_t node : nodes[1]) add({{{}, {node}}}, parent);
  }

  void drop_placed(Nodes& nodes) const {
    for (const size_t side : {0, 1}) {
      std::erase_if(nodes.at(side), [&](size_t it) { return placed_.at(side).contains(it); });
    }
  }

  std::array<RegionTree, 2> trees_;
  std::array<std::set<size_t>, 2> placed_;
  std::vector<RegionPair> pairs_;
};

}  // namespace

std::vector<RegionPair> pair_regions(std::span<const ProfiledRegion> before,
                                     std::span<const ProfiledRegion> after) {
  return RegionPairing(before, after).run();
}

}  // namespace opscope::analysis
