#include "analysis/module_folding.h"

namespace opscope::analysis {
namespace {

/// Modules that become one.
struct ModuleGroup {
  std::string segment;
  std::string type;
  std::vector<size_t> members;
};

bool is_index(const std::string& text) {
  return !text.empty() && text.size() < 10 &&
         text.find_first_not_of("0123456789") == std::string::npos;
}

/// "[0-3,7]".
std::string number_ranges(std::vector<int> numbers) {
  std::ranges::sort(numbers);
  std::string text;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    text += (first == 0 ? "[" : ",") + std::to_string(numbers[first]);
    if (first != last) text += "-" + std::to_string(numbers[last]);
  }
  return text + "]";
}

/// Joins each group to the first one with its key.
std::vector<ModuleGroup> join_groups(std::vector<ModuleGroup> groups, auto key_of) {
  std::vector<ModuleGroup> joined;
  std::map<std::pair<std::string, std::string>, size_t> positions;
  for (ModuleGroup& group : groups) {
    const auto [found, is_new] = positions.try_emplace(key_of(group), joined.size());
    if (is_new) {
      joined.push_back(std::move(group));
    } else {
      append(joined[found->second].members, group.members);
    }
  }
  return joined;
}

std::vector<ModuleGroup> fold_siblings(std::vector<ModuleGroup> siblings) {
  siblings = join_groups(std::move(siblings),
                         [](const ModuleGroup& it) { return std::pair(it.segment, it.type); });
  std::map<std::string, std::vector<int>> numbers;  // By type.
  for (const ModuleGroup& group : siblings) {
    if (is_index(group.segment)) numbers[group.type].push_back(std::stoi(group.segment));
  }
  siblings = join_groups(std::move(siblings), [](const ModuleGroup& it) {
    return std::pair(is_index(it.segment) ? "0" : it.segment, it.type);
  });
  for (ModuleGroup& group : siblings) {
    if (is_index(group.segment) && numbers[group.type].size() > 1) {
      group.segment = number_ranges(numbers[group.type]);
    }
  }
  return siblings;
}

}  // namespace

std::vector<ModuleTotals> fold_numbered_siblings(std::span<const ModuleTotals> modules) {
  std::vector<ModuleGroup> roots;
  std::vector<std::vector<ModuleGroup>> children(modules.size());
  for (size_t i = 0; i < modules.size(); ++i) {
    (modules[i].parent == kNoNode ? roots : children[modules[i].parent])
        .push_back({modules[i].segment, modules[i].type, {i}});
  }
  std::vector<ModuleTotals> folded;
  std::vector<std::vector<ModuleGroup>> folded_children;
  const auto add = [&](const std::vector<ModuleGroup>& siblings, size_t parent) {
    for (const ModuleGroup& group : siblings) {
      folded.push_back({parent, group.segment, group.type});
      folded_children.emplace_back();
      for (const size_t member : group.members) {
        folded.back() += modules[member];
        append(folded_children.back(), children[member]);
      }
    }
  };
  add(roots, kNoNode);
  for (size_t i = 0; i < folded.size(); ++i) add(fold_siblings(std::move(folded_children[i])), i);
  return folded;
}

}  // namespace opscope::analysis
