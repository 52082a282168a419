// Writes the lists of model/chrome_format.h as JSON.
#pragma once

#include <fmt/format.h>

#include <cmath>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>

#include "io/json.h"
#include "model/chrome_format.h"

namespace opscope::exporter {

inline void append_integer(std::string& out, auto value) {
  const fmt::format_int digits(value);
  out.append(digits.data(), digits.size());
}

class PayloadWriter {
 public:
  /// Times count from `origin_ns`.
  PayloadWriter(std::string& out, int64_t origin_ns) : out_(out), origin_ns_(origin_ns) {}

  template <class Value>
  void put(Value&& value) {
    using FieldType = std::remove_cvref_t<Value>;
    if constexpr (std::is_integral_v<FieldType> || std::is_enum_v<FieldType>) {
      append_integer(out_, static_cast<int64_t>(value));
    } else if constexpr (std::is_same_v<FieldType, double>) {
      out_ += fmt::to_string(std::isfinite(value) ? value : 0);
    } else if constexpr (std::is_same_v<FieldType, std::string>) {
      json::append_string(out_, value);
    } else if constexpr (std::is_same_v<FieldType, chrome::TimeField>) {
      put(value.ns - origin_ns_);
    } else if constexpr (requires { value.has_value(); }) {
      value ? put(*value) : void(out_ += "null");
    } else if constexpr (requires { value.is_present; }) {
      value.is_present ? put(value.fields) : void(out_ += "null");
    } else if constexpr (requires { value.begin(); }) {
      out_ += '[';
      for (auto& item : value) put_item(item);
      close_list();
    } else if constexpr (requires { std::tuple_size<FieldType>::value; }) {
      out_ += '[';
      std::apply([this](auto&... items) { (this->put_item(items), ...); }, value);
      close_list();
    } else {
      put(chrome::fields(value));
    }
  }

 private:
  void put_item(auto& item) {
    put(item);
    out_ += ',';
  }

  void close_list() {
    if (out_.back() == ',') out_.pop_back();
    out_ += ']';
  }

  std::string& out_;
  int64_t origin_ns_;
};

}  // namespace opscope::exporter
