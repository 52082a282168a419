// Reads the lists of model/chrome_format.h from JSON.
#pragma once

#include <charconv>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "io/json.h"
#include "model/chrome_format.h"

namespace opscope::kineto {

class PayloadReader {
 public:
  /// Times count from `origin_ns`.
  explicit PayloadReader(int64_t origin_ns) : origin_ns_(origin_ns) {}

  /// Takes valid, padded JSON. False if it, or any read before, did not fit its fields. Indices and
  /// enums are not checked.
  template <class Value>
  bool read(std::string_view json, Value&& value) {
    using FieldType = std::remove_cvref_t<Value>;
    if constexpr (std::is_integral_v<FieldType> || std::is_enum_v<FieldType>) {
      value = static_cast<FieldType>(integer(json));
    } else if constexpr (std::is_same_v<FieldType, double>) {
      std::from_chars(json.begin(), json.end(), value);
    } else if constexpr (std::is_same_v<FieldType, std::string>) {
      value = json::to_text(json);
    } else if constexpr (std::is_same_v<FieldType, std::string_view>) {
      value = json;  // To be read later.
    } else if constexpr (std::is_same_v<FieldType, chrome::TimeField>) {
      const int64_t offset_ns = integer(json);
      is_valid_ &= offset_ns >= -chrome::kLongestSpanNs && offset_ns <= chrome::kLongestSpanNs;
      if (is_valid_) value.ns = origin_ns_ + offset_ns;
    } else if constexpr (requires { value.has_value(); }) {
      if (json != "null") read(json, value.emplace());
    } else if constexpr (requires { value.is_present; }) {
      value.is_present = json != "null";
      if (value.is_present) read(json, value.fields);
    } else if constexpr (requires { typename FieldType::mapped_type; }) {
      std::vector<std::pair<typename FieldType::key_type, typename FieldType::mapped_type>> entries;
      read(json, entries);
      value.insert(entries.begin(), entries.end());
    } else if constexpr (requires { value.begin(); }) {
      for (const std::string_view item : json::items(json)) read(item, value.emplace_back());
    } else if constexpr (requires { std::tuple_size<FieldType>::value; }) {
      std::apply([&](auto&... fields) { this->read_list(json, fields...); }, value);
    } else {
      read(json, chrome::fields(value));
    }
    return is_valid_;
  }

 private:
  void read_list(std::string_view json, auto&... fields) {
    is_valid_ &= json.starts_with('[');
    const std::vector<std::string_view> items = json::items(json);
    size_t next = 0;
    ((next < items.size() ? void(read(items[next++], fields)) : void()), ...);
  }

  int64_t integer(std::string_view json) {
    int64_t value = 0;
    const auto [end, error] = std::from_chars(json.begin(), json.end(), value);
    is_valid_ &= error == std::errc() && end == json.end();
    return value;
  }

  int64_t origin_ns_;
  bool is_valid_ = true;
};

}  // namespace opscope::kineto
