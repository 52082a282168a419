#include "model/name_resolver.h"

#include <fmt/format.h>

#include "model/python_stacks.h"

namespace opscope {
namespace {

void append_tensor(const TensorType& tensor, std::string& out) {
  out += tensor.dtype + "[";
  for (const int64_t& size : tensor.sizes) {
    if (&size != tensor.sizes.data()) out += ", ";
    out += size < 0 ? "*" : fmt::format_int(size).c_str();
  }
  out += "]";
}

}  // namespace

NameResolver::NameResolver(const Process& process) : process_(process), tree_(process) {
  for (ContextIndex context = 0; context < process.contexts.size(); ++context) {
    paths_.push_back(tree_.path(tree_.node_of(context)));
    labels_.push_back(tree_.label(tree_.node_of(context)));
  }
}

std::string_view NameResolver::name(const Event& event) {
  switch (event.kind) {
    case EventKind::kModule:
      return module_label(event.context);
    case EventKind::kPhase:
      return phase_name(event.id);
    case EventKind::kMemory:
      return event.memory.bytes < 0 ? "free" : "allocate";
    case EventKind::kSample:
      return process_.functions[process_.stacks[shown_frames(process_, event.id).back()].function]
          .name;
    case EventKind::kStep:
      return step_name_ = fmt::format("step {}", event.step);
    case EventKind::kCompile:
      if (event.compile.depth == 0) return name_or_empty(process_, event.compile.function);
      [[fallthrough]];
    default:
      return process_.names[event.id];
  }
}

const ModuleNode* NameResolver::module(ContextIndex context) const {
  return context == kOutside ? nullptr : &tree_.nodes()[tree_.node_of(context)];
}

std::string thread_name(const Process& process, uint32_t thread) {
  const auto found = process.thread_names.find(thread);
  return found != process.thread_names.end() ? found->second : fmt::format("thread {}", thread);
}

std::string device_name(int32_t device) {
  return device == kCpu ? "cpu" : fmt::format("device {}", device);
}

std::string describe_arguments(const Signature& signature) {
  if (const auto& origin = signature.origin) {
    return fmt::format("{} at {}", fmt::join(origin->operators, ", "),
                       fmt::join(origin->sources, ", "));
  }
  std::string out;
  for (const Argument& argument : signature.arguments) {
    if (&argument != signature.arguments.data()) out += ", ";
    if (!argument.name.empty()) out += argument.name + "=";
    const bool is_list = argument.kind == Argument::Kind::kTensorList;
    if (argument.kind == Argument::Kind::kValue) out += argument.value;
    if (is_list) out += "[";
    for (const TensorType& tensor : argument.tensors) {
      if (&tensor != argument.tensors.data()) out += ", ";
      append_tensor(tensor, out);
    }
    if (is_list) out += "]";
  }
  return out;
}

std::string describe_compilation(const Process& process, const Event& event) {
  if (event.kind != EventKind::kCompile) return {};
  const std::string_view reason = name_or_empty(process, event.compile.reason);
  const std::string_view error = name_or_empty(process, event.compile.error);
  return fmt::format("{}{}{}", reason, reason.empty() || error.empty() ? "" : "\n", error);
}

}  // namespace opscope
