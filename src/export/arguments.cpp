#include "export/arguments.h"

#include <fmt/format.h>

namespace opscope::exporter {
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

std::string describe_arguments(const Signature& signature) {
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

}  // namespace opscope::exporter
