#include "import/kineto/call_details.h"

#include <algorithm>
#include <cctype>

#include "import/kineto/event_parser.h"
#include "import/kineto/name_classifier.h"
#include "io/json.h"

namespace opscope::kineto {
namespace {

/// Torch's name for a C++ type. Empty for what is not a tensor's, such as "Scalar".
std::string dtype_of(std::string type) {
  constexpr auto kDtypes = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"float", "float32"},
      {"double", "float64"},
      {"c10::Half", "float16"},
      {"long int", "int64"},
      {"long", "int64"},
      {"long long", "int64"},
      {"__int64", "int64"},
      {"int", "int32"},
      {"short int", "int16"},
      {"short", "int16"},
      {"signed char", "int8"},
      {"unsigned char", "uint8"},
      {"short unsigned int", "uint16"},
      {"unsigned int", "uint32"},
      {"long unsigned int", "uint64"},
      {"bool", "bool"},
      {"c10::complex<c10::Half>", "complex32"},
      {"c10::complex<float>", "complex64"},
      {"c10::complex<double>", "complex128"},
  });
  if (type.starts_with("struct ")) type.erase(0, 7);
  for (const auto& [spelled, dtype] : kDtypes) {
    if (type == spelled) return std::string(dtype);
  }
  if (!type.starts_with("c10::")) return {};
  for (char& byte : type) byte = static_cast<char>(std::tolower(static_cast<uint8_t>(byte)));
  return type.substr(5);  // bfloat16, float8_e4m3fn, qint8.
}

std::vector<int64_t> sizes_of(const std::vector<std::string_view>& numbers) {
  std::vector<int64_t> sizes;
  sizes.reserve(numbers.size());
  for (const std::string_view number : numbers) {
    sizes.push_back(std::max<int64_t>(-1, json::to_integer(number).value_or(-1)));
  }
  return sizes;
}

Argument argument_of(std::string_view sizes_json, const std::string& type, std::string value) {
  const std::vector<std::string_view> sizes = json::items(sizes_json);
  Argument argument;
  if (type == "TensorList" || (!sizes.empty() && sizes.front().starts_with('['))) {
    argument.kind = Argument::Kind::kTensorList;
    for (const std::string_view one : sizes) {
      argument.tensors.push_back({"", sizes_of(json::items(one))});
    }
  } else if (std::string dtype = dtype_of(type); !dtype.empty() || !sizes.empty()) {
    argument.kind = Argument::Kind::kTensor;
    argument.tensors.push_back({std::move(dtype), sizes_of(sizes)});
  } else {
    // The profiler writes the same for None and for a value that it does not record.
    argument.value = value.empty() ? "?" : std::move(value);
  }
  return argument;
}

/// Of a stack that lists the innermost frame first.
std::string users_source(std::string_view stack) {
  while (!stack.empty()) {
    const std::string_view frame = stack.substr(0, stack.find(';'));
    if (is_users_frame(frame)) return source_of(frame);
    stack.remove_prefix(std::min(stack.size(), frame.size() + 1));
  }
  return {};
}

}  // namespace

const CallDetails& CallDetailsCache::operator[](StringId id) {
  CachedDetails& slot = slots_[id % slots_.size()];
  if (slot.id == id) return slot.detail;
  slot = {id, {}};
  if (id == 0) return slot.detail;
  const json::Padded padded{std::string(sorter_.text(id))};
  const std::vector<std::string_view> parts = json::items(padded.text());
  const std::string source = users_source(json::to_text(parts[3]));
  if (!source.empty()) slot.detail.source = sorter_.name(source);
  if (!parts[0].starts_with('[')) return slot.detail;
  const std::vector<std::string_view> sizes = json::items(parts[0]);
  const std::vector<std::string_view> types = json::items(parts[1]);
  const std::vector<std::string_view> values = json::items(parts[2]);
  auto signature = std::make_shared<Signature>();
  signature->serial = id;
  signature->arguments.reserve(sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) {
    signature->arguments.push_back(argument_of(sizes[i],
                                               i < types.size() ? json::to_text(types[i]) : "",
                                               i < values.size() ? json::to_text(values[i]) : ""));
  }
  slot.detail.signature = std::move(signature);
  return slot.detail;
}

}  // namespace opscope::kineto
