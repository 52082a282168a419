#include "analysis/function_times.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/python_stacks.h"

namespace opscope::analysis {
namespace {

using Chains = std::map<CallChain, SampledTime>;
constexpr size_t kLongestChain = 32;

/// The chains that start with the same `depth` functions.
struct ChainGroup {
  Chains::const_iterator first;
  Chains::const_iterator end;
  size_t depth = 0;
  SampledTime time = {};

  [[nodiscard]] FunctionTime as_one() const {
    const auto start = first->first.begin();
    return {{start, start + static_cast<ptrdiff_t>(depth)}, time};
  }

  [[nodiscard]] std::vector<ChainGroup> callees() const {
    std::vector<ChainGroup> groups;
    for (auto it = first; it != end; ++it) {
      if (it->first.size() == depth) continue;
      if (groups.empty() || groups.back().first->first[depth] != it->first[depth]) {
        groups.push_back({it, it, depth + 1});
      }
      groups.back().end = std::next(it);
      groups.back().time += it->second;
    }
    return groups;
  }
};

std::string name_with_source(const FunctionName& function) {
  const std::string source = without_folder(function.source);
  return source.empty() || source == function.name ? function.name
                                                   : fmt::format("{} ({})", function.name, source);
}

}  // namespace

const FunctionName& FunctionTime::subject() const {
  const auto found = std::find_if(chain.rbegin(), chain.rend(),
                                  [](auto& it) { return it.type != FunctionType::kHelper; });
  return found != chain.rend() ? *found : chain.front();
}

std::string FunctionTime::describe() const {
  std::string text = name_with_source(chain.back());
  if (chain.size() == 1) return text;
  const FunctionName& caller = &subject() != &chain.back() ? subject() : chain[chain.size() - 2];
  return text + ", called from " + name_with_source(caller);
}

SampledTime FunctionTimes::total() const {
  SampledTime sum;
  for (const auto& entry : chains) sum += entry.second;
  return sum;
}

FunctionTimes& FunctionTimes::operator+=(const FunctionTimes& other) {
  for (const auto& [chain, time] : other.chains) chains[chain] += time;
  return *this;
}

std::vector<FunctionTime> FunctionTimes::largest(bool is_whole_program) const {
  const int64_t all_ns = total().ns;
  std::vector<FunctionTime> found;
  for (auto open = ChainGroup{chains.begin(), chains.end()}.callees(); !open.empty();) {
    const ChainGroup group = open.back();
    open.pop_back();
    const std::vector<ChainGroup> callees = group.callees();
    int64_t most_ns = 0;
    int64_t callees_ns = 0;
    for (const ChainGroup& callee : callees) {
      most_ns = std::max(most_ns, callee.time.ns);
      callees_ns += callee.time.ns;
    }
    const bool is_everything = is_whole_program && group.time.ns >= all_ns / 2;
    if (callees.empty() || (is_everything ? callees_ns : most_ns) < group.time.ns / 2) {
      found.push_back(group.as_one());
      continue;
    }
    if (const auto& [chain, own] = *group.first; chain.size() == group.depth)
      found.push_back({chain, own});
    open.insert(open.end(), callees.begin(), callees.end());
  }
  std::ranges::stable_sort(found, std::greater(),
                           [](const FunctionTime& it) { return it.time.ns; });
  return found;
}

// Frames that differ only in their lines are one place in the program.
void FunctionNamer::find_loop_and_helpers() {
  const std::vector<PythonStack>& stacks = process_.stacks;
  if (is_loop_.size() == stacks.size()) return;
  std::vector<bool> enters(process_.functions.size());
  for (size_t i = 0; i < enters.size(); ++i) enters[i] = enters_torch(process_.functions[i]);
  std::unordered_map<uint64_t, StackIndex> places;  // By the caller's place and the function.
  std::vector<StackIndex> place_of(stacks.size());
  std::vector<bool> has_entered(stacks.size());
  std::vector<bool> is_loop_place(stacks.size());
  std::vector<uint32_t> own_function(stacks.size());  // The innermost of the user's.
  std::vector<uint32_t> first_callers(enters.size());
  is_helper_.assign(enters.size(), false);
  for (StackIndex frame = 1; frame < stacks.size(); ++frame) {
    const auto [caller, function, line] = stacks[frame];
    place_of[frame] =
        places.try_emplace(uint64_t{place_of[caller]} << 32U | function, frame).first->second;
    has_entered[frame] = has_entered[caller] || enters[function];
    const PythonFunction& it = process_.functions[function];
    const bool is_script = !it.is_library && it.name == "<module>" && own_function[caller] == 0;
    if (is_script || (has_entered[frame] && !has_entered[caller])) {
      for (StackIndex above = is_script ? frame : caller;
           above != 0 && !is_loop_place[place_of[above]]; above = stacks[above].caller) {
        is_loop_place[place_of[above]] = true;
      }
    }
    own_function[frame] = it.is_library ? own_function[caller] : function;
    if (it.is_library || own_function[caller] == 0) continue;
    if (first_callers[function] == 0) first_callers[function] = own_function[caller];
    if (first_callers[function] != own_function[caller]) is_helper_[function] = true;
  }
  is_loop_.resize(stacks.size());
  for (StackIndex frame = 1; frame < stacks.size(); ++frame)
    is_loop_[frame] = is_loop_place[place_of[frame]];
}

std::optional<FunctionName> FunctionNamer::import_in(std::span<const StackIndex> frames) const {
  std::optional<FunctionName> found;
  for (const StackIndex frame : frames) {
    const PythonFunction& function = function_of(process_, frame);
    if (function.file.ends_with("/opscope/_sessions.py")) {
      return FunctionName{"opscope's own start", {}, FunctionType::kImport};
    }
    if (!found && function.file.starts_with("<frozen importlib")) {
      found = {"import", {}, FunctionType::kImport};
    } else if (found && found->name == "import" && function.name == "<module>") {
      found->name += " " + package_of(function);
    }
  }
  return found;
}

CallChain FunctionNamer::own_functions(std::span<const StackIndex> frames) const {
  CallChain chain;
  for (const StackIndex frame : frames) {
    const PythonFunction& function = function_of(process_, frame);
    // A comprehension or a lambda says less than the function that holds it.
    const bool is_unnamed = function.name.ends_with('>') && !chain.empty();
    if (function.is_library || is_unnamed || chain.size() == kLongestChain) continue;
    chain.push_back({function.name, source_of(function, function.first_line),
                     function.file.empty()                         ? FunctionType::kUnknown
                     : is_helper_[process_.stacks[frame].function] ? FunctionType::kHelper
                                                                   : FunctionType::kOwn});
  }
  return chain;
}

// The first function of each package, since that is the one which its manual describes.
CallChain FunctionNamer::library_functions(std::span<const StackIndex> frames,
                                           const std::string& line) const {
  constexpr size_t kMostPackages = 2;
  CallChain chain;
  std::string last_package;
  for (const StackIndex& frame : frames) {
    const PythonFunction& function = function_of(process_, frame);
    const std::string package = package_of(function);
    const bool only_passes_on = is_launcher(function) || enters_torch(function) ||
                                function.name.find('<') != std::string::npos;
    const bool is_last_chance = chain.empty() && &frame == &frames.back();
    if ((only_passes_on && !is_last_chance) || package == last_package || function.file.empty())
      continue;
    const FunctionType type = !chain.empty()       ? FunctionType::kHelper
                              : package == "torch" ? FunctionType::kTorch
                                                   : FunctionType::kLibrary;
    chain.push_back({package + "." + function.name, chain.empty() ? line : "", type});
    last_package = package;
    if (chain.size() == kMostPackages) break;
  }
  return chain;
}

CallChain FunctionNamer::make_chain(StackIndex stack) const {
  const std::vector<StackIndex> all = all_frames(process_, stack);
  const auto first = std::ranges::find_if(all, [this](StackIndex it) { return !is_loop_[it]; });
  const std::span<const StackIndex> called(first, all.end());
  if (const auto imported = import_in(called)) return {*imported};
  CallChain chain = own_functions(called);
  if (!chain.empty()) return chain;
  const auto line_of = [this](StackIndex frame) {
    return source_of(function_of(process_, frame), process_.stacks[frame].line);
  };
  const StackIndex own = shown_frames(process_, stack).back();
  chain = library_functions(called, line_of(own));
  if (!chain.empty()) return chain;
  const StackIndex frame = called.empty() ? stack : own;
  const PythonFunction& function = function_of(process_, frame);
  return {{function.name == "<module>" ? without_folder(line_of(frame)) : function.name,
           line_of(frame),
           function.is_library && package_of(function) == "torch" ? FunctionType::kTorch
                                                                  : FunctionType::kLine}};
}

const CallChain& FunctionNamer::chain_of(StackIndex stack) {
  find_loop_and_helpers();
  const auto [found, is_new] = chains_.try_emplace(stack);
  if (is_new) found->second = make_chain(stack);
  return found->second;
}

CallChain FunctionNamer::chain_in_module(StackIndex stack) {
  find_loop_and_helpers();
  return own_functions(split_at_torch(process_, stack).inner);
}

}  // namespace opscope::analysis
