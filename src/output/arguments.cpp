#include "output/arguments.h"

#include <fmt/format.h>

namespace opscope::output {
namespace {

void append_tensor(const events::TensorType& tensor, std::string& out) {
  out += tensor.dtype + "[";
  for (const int64_t& size : tensor.sizes) {
    if (&size != tensor.sizes.data()) out += ", ";
    out += size < 0 ? "*" : fmt::format_int(size).c_str();
  }
  out += "]";
}

}  // namespace

std::string describe_arguments(const events::Signature& signature) {
  std::string out;
  for (const events::Argument& argument : signature.arguments) {
    if (&argument != signature.arguments.data()) out += ", ";
    if (!argument.name.empty()) out += argument.name + "=";
    const bool is_list = argument.kind == events::Argument::Kind::kTensorList;
    if (argument.kind == events::Argument::Kind::kValue) out += argument.value;
    if (is_list) out += "[";
    for (const events::TensorType& tensor : argument.tensors) {
      if (&tensor != argument.tensors.data()) out += ", ";
      append_tensor(tensor, out);
    }
    if (is_list) out += "]";
  }
  return out;
}

}  // namespace opscope::output
