#include "model/python_stacks.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/name_resolver.h"

namespace opscope {

void cut_deep_stacks(Process& process) {
  constexpr uint32_t kMostFrames = 1024;
  std::vector<uint32_t> depths(process.stacks.size());
  for (StackIndex frame = 1; frame < depths.size(); ++frame) {
    StackIndex& caller = process.stacks[frame].caller;
    if (depths[caller] == kMostFrames) caller = 0;
    depths[frame] = depths[caller] + 1;
  }
}

std::vector<StackIndex> all_frames(const Process& process, StackIndex stack) {
  std::vector<StackIndex> frames;
  for (; stack != 0; stack = process.stacks[stack].caller) frames.push_back(stack);
  std::ranges::reverse(frames);
  return frames;
}

std::vector<StackIndex> shown_frames(const Process& process, StackIndex stack) {
  const std::vector<StackIndex> all = all_frames(process, stack);
  std::vector<StackIndex> shown = all;
  std::erase_if(shown, [&](StackIndex it) { return function_of(process, it).is_library; });
  if (!shown.empty()) return shown;
  const auto own = std::ranges::find_if(
      all, [&](StackIndex it) { return !is_launcher(function_of(process, it)); });
  return {own != all.end() ? *own : stack};
}

std::vector<std::string> frame_labels(const Process& process, StackIndex stack) {
  std::vector<StackIndex> frames = shown_frames(process, stack);
  if (frames.back() != stack) frames.push_back(stack);
  std::vector<std::string> labels(frames.size());
  std::ranges::transform(frames, labels.begin(), [&process](StackIndex it) {
    return frame_label(function_of(process, it), process.stacks[it].line);
  });
  return labels;
}

bool enters_torch(const PythonFunction& function) {
  constexpr auto kEntries = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"_call_impl", "/torch/nn/modules/module.py"},
      {"_engine_run_backward", "/torch/autograd/graph.py"},
      {"wrapper", "/torch/optim/optimizer.py"},
      {"__next__", "/torch/utils/data/dataloader.py"},
      {"fetch", "/torch/utils/data/_utils/fetch.py"},
  });
  return std::ranges::any_of(kEntries, [&](const auto& entry) {
    return function.name.ends_with(entry.first) && function.file.ends_with(entry.second);
  });
}

bool is_launcher(const PythonFunction& function) {
  constexpr auto kPackages =
      std::to_array<std::string_view>({"concurrent", "multiprocessing", "threading"});
  constexpr auto kNames =
      std::to_array<std::string_view>({"run", "_bootstrap", "_bootstrap_inner"});
  const std::string package = function.is_library ? package_of(function) : "";
  const std::string_view name =
      std::string_view(function.name).substr(function.name.rfind('.') + 1);
  return package == "runpy" || package == "asyncio" ||
         (std::ranges::count(kPackages, package) != 0 && std::ranges::count(kNames, name) != 0);
}

SplitStack split_at_torch(const Process& process, StackIndex stack) {
  SplitStack split;
  bool has_entered = false;
  bool is_forward = false;
  for (const StackIndex frame : all_frames(process, stack)) {
    const PythonFunction& function = function_of(process, frame);
    if (enters_torch(function)) {
      has_entered = true;
      is_forward = function.name.ends_with("_call_impl");
      split.inner.clear();
    } else if (!function.is_library && !(is_forward && function.name.ends_with("forward"))) {
      (has_entered ? split.inner : split.outer).push_back(frame);
      is_forward = false;
    }
  }
  if (split.outer.empty() && stack != 0) {
    const StackIndex first = shown_frames(process, stack).front();
    if (function_of(process, first).is_library) split.outer = {first};
  }
  return split;
}

std::string package_of(const PythonFunction& function) {
  std::string_view path = function.file;
  if (path.starts_with("<frozen ")) {
    path.remove_prefix(path.find(' ') + 1);
  } else if (const size_t packages = path.rfind("-packages/"); packages != std::string_view::npos) {
    path.remove_prefix(path.find('/', packages) + 1);
  } else if (const size_t standard = path.rfind("/python3.");
             function.is_library && standard != std::string_view::npos) {
    path.remove_prefix(path.find('/', standard + 1) + 1);
  } else if (const size_t torch = path.rfind("/torch/");
             function.is_library && torch != std::string_view::npos) {
    path.remove_prefix(torch + 1);
  } else {
    if (path.ends_with("/__init__.py")) path = path.substr(0, path.rfind('/'));
    path.remove_prefix(path.rfind('/') + 1);
  }
  return std::string(path.substr(0, path.find_first_of("/.>")));
}

std::string source_of(const PythonFunction& function, uint32_t line) {
  return function.file.empty() ? "" : fmt::format("{}:{}", function.file, line);
}

std::string without_folder(std::string_view source) {
  return std::string(source.substr(source.rfind('/') + 1));
}

std::string frame_label(const PythonFunction& function, uint32_t line) {
  if (function.file.empty()) return function.name;
  return fmt::format("{} ({})", function.name, without_folder(source_of(function, line)));
}

std::string python_thread_name(const Process& process, uint32_t thread) {
  const auto found = process.python_threads.find(thread);
  const bool is_named = found != process.python_threads.end() && !found->second.name.empty();
  return is_named ? found->second.name : thread_name(process, thread);
}

}  // namespace opscope
