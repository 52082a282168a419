// What a program had set on torch, or on one of its objects. python/opscope/_settings.py has the
// keys.
#pragma once

#include <charconv>
#include <cstdint>
#include <map>
#include <string>

namespace opscope {

struct Settings {
  /// "subject" is one of "torch", "model", "optimizer", "loader", "anomaly_mode", "graph" and
  /// "group".
  std::map<std::string, std::string> values;

  /// Empty if it is not known.
  [[nodiscard]] std::string text(const std::string& key) const {
    const auto found = values.find(key);
    return found != values.end() ? found->second : "";
  }
  /// Zero if it is not known.
  [[nodiscard]] uint64_t number(const std::string& key) const {
    const std::string digits = text(key);
    uint64_t value = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return value;
  }
  [[nodiscard]] bool is_on(const std::string& key) const { return text(key) == "True"; }

  void serialize(auto& archive) { archive(values); }
};

/// The scope around each stack trace that autograd's anomaly mode takes.
inline constexpr std::string_view kAnomalyScope = "anomaly mode: stack trace";

}  // namespace opscope
