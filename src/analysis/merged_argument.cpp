#include "analysis/merged_argument.h"

#include <algorithm>

namespace opscope::analysis {
namespace {

constexpr size_t kMostValues = 6;

bool is_among(const std::string& text, const std::vector<std::string>& texts) {
  return std::find(texts.begin(), texts.end(), text) != texts.end();
}

void widen(SizeRange& range, SizeRange other) {
  range = {std::min(range.first, other.first), std::max(range.second, other.second)};
}

bool is_in_range(int64_t number, SizeRange range) {
  return range.first <= number && number <= range.second;
}

}  // namespace

void MergedTensor::merge(const MergedTensor& other) {
  for (const std::string& dtype : other.dtypes) {
    if (!is_among(dtype, dtypes)) dtypes.push_back(dtype);
  }
  rank_varies |= other.rank_varies || sizes.size() != other.sizes.size();
  for (size_t i = 0; !rank_varies && i < sizes.size(); ++i) widen(sizes[i], other.sizes[i]);
}

bool MergedTensor::covers(const TensorType& type) const {
  return is_among(type.dtype, dtypes) &&
         (rank_varies || std::equal(type.sizes.begin(), type.sizes.end(), sizes.begin(),
                                    sizes.end(), is_in_range));
}

MergedArgument::MergedArgument(const Argument& argument) : name(argument.name) {
  if (argument.kind == Argument::Kind::kValue) values = {argument.value};
  if (argument.kind == Argument::Kind::kTensorList) {
    list_lengths.emplace(std::ssize(argument.tensors), std::ssize(argument.tensors));
  }
  for (const TensorType& type : argument.tensors) {
    MergedTensor& tensor = tensors.emplace_back();
    tensor.dtypes = {type.dtype};
    for (const int64_t size : type.sizes) tensor.sizes.emplace_back(size, size);
  }
}

bool MergedArgument::covers(const Argument& argument) const {
  if (argument.kind == Argument::Kind::kValue) {
    return has_more_values || is_among(argument.value, values);
  }
  if (argument.kind == Argument::Kind::kTensorList &&
      !(list_lengths && is_in_range(std::ssize(argument.tensors), *list_lengths))) {
    return false;
  }
  return argument.tensors.size() <= tensors.size() &&
         std::equal(
             argument.tensors.begin(), argument.tensors.end(), tensors.begin(),
             [](const auto& type, const MergedTensor& tensor) { return tensor.covers(type); });
}

void MergedArgument::merge(const MergedArgument& other) {
  has_more_values |= other.has_more_values;
  for (const std::string& value : other.values) {
    if (is_among(value, values)) continue;
    has_more_values |= values.size() == kMostValues;
    if (values.size() < kMostValues) values.push_back(value);
  }
  if (list_lengths && other.list_lengths) widen(*list_lengths, *other.list_lengths);
  if (!list_lengths) list_lengths = other.list_lengths;
  for (size_t i = 0; i < other.tensors.size(); ++i) {
    if (i < tensors.size()) {
      tensors[i].merge(other.tensors[i]);
    } else {
      tensors.push_back(other.tensors[i]);
    }
  }
}

}  // namespace opscope::analysis
