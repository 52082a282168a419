#include "analysis/module_folding.h"

#include "analysis/statistics.h"

namespace opscope::analysis {
namespace {

/// Modules that become one.
struct ModuleGroup {
  std::string segment;
  std::string type;
  std::vector<size_t> members;
  bool stays_apart = false;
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

/// A quarter above the median of its type, and by enough of the whole to matter.
void mark_outliers(std::vector<ModuleGroup>& siblings, int64_t whole_ns, auto time_of) {
  std::map<std::string, std::vector<int64_t>> times_ns;  // By type.
  for (const ModuleGroup& group : siblings) {
    if (is_index(group.segment)) times_ns[group.type].push_back(time_of(group));
  }
  std::map<std::string, int64_t> medians_ns;
  for (auto& [type, all] : times_ns) medians_ns[type] = median(std::move(all));
  for (ModuleGroup& group : siblings) {
    const int64_t median_ns = medians_ns[group.type];
    group.stays_apart = time_of(group) - median_ns > std::max(median_ns / 4, whole_ns / 50);
  }
}

std::vector<ModuleGroup> fold_siblings(std::vector<ModuleGroup> siblings, int64_t whole_ns,
                                       auto time_of) {
  siblings = join_groups(std::move(siblings),
                         [](const ModuleGroup& it) { return std::pair(it.segment, it.type); });
  mark_outliers(siblings, whole_ns, time_of);
  const auto folds = [](const ModuleGroup& it) { return is_index(it.segment) && !it.stays_apart; };
  std::map<std::string, std::vector<int>> numbers;  // By type.
  for (const ModuleGroup& group : siblings) {
    if (folds(group)) numbers[group.type].push_back(std::stoi(group.segment));
  }
  siblings = join_groups(std::move(siblings), [&](const ModuleGroup& it) {
    return std::pair(folds(it) ? "[]" : it.segment, it.type);
  });
  for (ModuleGroup& group : siblings) {
    if (folds(group) && numbers[group.type].size() > 1) {
      group.segment = number_ranges(numbers[group.type]);
    }
  }
  return siblings;
}

}  // namespace

std::vector<ModuleTotals> fold_numbered_siblings(std::span<const ModuleTotals> modules,
                                                 int64_t (*time_of)(const ModuleTotals&)) {
  const auto time_of_group = [&](const ModuleGroup& group) {
    int64_t ns = 0;
    for (const size_t member : group.members)
      ns += time_of != nullptr ? time_of(modules[member]) : 0;
    return ns;
  };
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
  int64_t whole_ns = 0;
  for (const ModuleGroup& root : roots) whole_ns += time_of_group(root);
  add(roots, kNoNode);
  for (size_t i = 0; i < folded.size(); ++i)
    add(fold_siblings(std::move(folded_children[i]), whole_ns, time_of_group), i);
  return folded;
}

std::optional<std::string> fold_paths(std::span<const std::string> paths) {
  const std::string& first = paths.front();
  if (paths.size() == 1) return first;
  size_t common = first.size();
  for (const std::string& path : paths) {
    common = std::min<size_t>(common, std::ranges::mismatch(first, path).in1 - first.begin());
  }
  const size_t start = first.substr(0, common).find_last_of(".:") + 1;
  const auto end_in = [start](const std::string& path) {
    return std::min(path.find('.', start), path.size());
  };
  const std::string rest = first.substr(end_in(first));
  std::vector<int> numbers;
  for (const std::string& path : paths) {
    const std::string segment = path.substr(start, end_in(path) - start);
    if (!is_index(segment) || path.substr(end_in(path)) != rest) return std::nullopt;
    numbers.push_back(std::stoi(segment));
  }
  return first.substr(0, start) + number_ranges(std::move(numbers)) + rest;
}

}  // namespace opscope::analysis
