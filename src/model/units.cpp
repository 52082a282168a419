#include "model/units.h"

#include <fmt/format.h>

#include <cmath>
#include <initializer_list>

namespace opscope {
namespace {

/// Three significant digits in the largest unit that leaves the number above one.
std::string scaled(double value, double step, std::initializer_list<std::string_view> units) {
  const auto* unit = units.begin();
  for (; std::abs(value) >= 999.5 && unit + 1 != units.end(); ++unit) value /= step;
  int decimals = 0;
  if (unit != units.begin() && std::abs(value) < 99.95) decimals = std::abs(value) < 9.995 ? 2 : 1;
  return fmt::format("{:.{}f}{}", value, decimals, *unit);
}

}  // namespace

std::string format_ns(double ns) {
  return ns == 0 ? "0" : scaled(ns, 1000, {" ns", " µs", " ms", " s"});
}

std::string format_bytes(double bytes) {
  return scaled(bytes, 1024, {" B", " KiB", " MiB", " GiB", " TiB"});
}

std::string format_flops(double flops) {
  return scaled(flops, 1000, {" FLOP", " kFLOP", " MFLOP", " GFLOP", " TFLOP", " PFLOP"});
}

std::string format_share(double share) { return fmt::format("{:.1f}%", share * 100); }

std::string format_count(int64_t count) {
  std::string digits = std::to_string(count);
  const auto first_digit = count < 0 ? 1 : 0;
  for (auto at = std::ssize(digits) - 3; at > first_digit; at -= 3) {
    digits.insert(static_cast<size_t>(at), ",");
  }
  return digits;
}

std::string count_of(uint64_t count, std::string_view noun) {
  const std::string_view plural = noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", format_count(static_cast<int64_t>(count)), noun,
                     count == 1 ? "" : plural);
}

}  // namespace opscope
