#include "views/merged_argument.h"

#include <fmt/format.h>

#include <algorithm>

namespace opscope::views {
namespace {

constexpr size_t kMostValues = 6;

bool is_among(const std::string& text, const std::vector<std::string>& texts) {
  return std::find(texts.begin(), texts.end(), text) != texts.end();
}

void widen(std::pair<int64_t, int64_t>& range, std::pair<int64_t, int64_t> other) {
  range = {std::min(range.first, other.first), std::max(range.second, other.second)};
}

bool is_in_range(int64_t number, std::pair<int64_t, int64_t> range) {
  return range.first <= number && number <= range.second;
}

}  // namespace

void MergedArgument::Tensor::merge(const Tensor& other) {
  for (const std::string& dtype : other.dtypes) {
    if (!is_among(dtype, dtypes)) dtypes.push_back(dtype);
  }
  rank_varies |= other.rank_varies || sizes.size() != other.sizes.size();
  for (size_t i = 0; !rank_varies && i < sizes.size(); ++i) widen(sizes[i], other.sizes[i]);
}

bool MergedArgument::Tensor::covers(const TensorType& type) const {
  return is_among(type.dtype, dtypes) &&
         (rank_varies || std::equal(type.sizes.begin(), type.sizes.end(), sizes.begin(),
                                    sizes.end(), is_in_range));
}

std::string MergedArgument::Tensor::text(bool with_ranges) const {
  std::vector<std::string> parts;
  for (const auto& [low, high] : sizes) {
    if (low < 0 || (low != high && !with_ranges)) {
      parts.emplace_back("*");
    } else {
      parts.push_back(low == high ? std::to_string(low) : fmt::format("{}..{}", low, high));
    }
  }
  if (rank_varies) parts = {"..."};
  return fmt::format("{}[{}]", fmt::join(dtypes, "|"), fmt::join(parts, ", "));
}

MergedArgument::MergedArgument(const Argument& argument) : name_(argument.name) {
  if (argument.kind == Argument::Kind::kValue) values_ = {argument.value};
  if (argument.kind == Argument::Kind::kTensorList) {
    list_lengths_.emplace(std::ssize(argument.tensors), std::ssize(argument.tensors));
  }
  for (const TensorType& type : argument.tensors) {
    Tensor& tensor = tensors_.emplace_back();
    tensor.dtypes = {type.dtype};
    for (const int64_t size : type.sizes) tensor.sizes.emplace_back(size, size);
  }
}

bool MergedArgument::covers(const Argument& argument) const {
  if (argument.kind == Argument::Kind::kValue) {
    return has_more_values_ || is_among(argument.value, values_);
  }
  if (argument.kind == Argument::Kind::kTensorList &&
      !(list_lengths_ && is_in_range(std::ssize(argument.tensors), *list_lengths_))) {
    return false;
  }
  return argument.tensors.size() <= tensors_.size() &&
         std::equal(argument.tensors.begin(), argument.tensors.end(), tensors_.begin(),
                    [](const auto& type, const Tensor& tensor) { return tensor.covers(type); });
}

void MergedArgument::merge(const MergedArgument& other) {
  has_more_values_ |= other.has_more_values_;
  for (const std::string& value : other.values_) {
    if (is_among(value, values_)) continue;
    has_more_values_ |= values_.size() == kMostValues;
    if (values_.size() < kMostValues) values_.push_back(value);
  }
  if (list_lengths_ && other.list_lengths_) widen(*list_lengths_, *other.list_lengths_);
  if (!list_lengths_) list_lengths_ = other.list_lengths_;
  for (size_t i = 0; i < other.tensors_.size(); ++i) {
    if (i < tensors_.size()) {
      tensors_[i].merge(other.tensors_[i]);
    } else {
      tensors_.push_back(other.tensors_[i]);
    }
  }
}

std::string MergedArgument::text(bool with_ranges) const {
  std::vector<std::string> choices;
  choices.reserve(tensors_.size());
  for (const Tensor& tensor : tensors_) choices.push_back(tensor.text(with_ranges));
  if (list_lengths_) {
    if (list_lengths_->first != list_lengths_->second) choices.emplace_back("...");
    choices = {fmt::format("[{}]", fmt::join(choices, ", "))};
  }
  if (values_.size() > 1 && !with_ranges) {
    choices.emplace_back("*");
  } else {
    choices.insert(choices.end(), values_.begin(), values_.end());
    if (has_more_values_) choices.emplace_back("...");
  }
  return fmt::format("{}", fmt::join(choices, " | "));
}

}  // namespace opscope::views
