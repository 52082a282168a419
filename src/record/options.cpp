#include "record/options.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <iomanip>
#include <sstream>
#include <stdexcept>

namespace opscope::record {
namespace {

constexpr std::array<std::string_view, 4> kLevelNames = {"steps", "modules", "ops", "shapes"};

std::string in_quotes(std::string_view text) { return "'" + std::string(text) + "'"; }

bool parse_bound(std::string_view text, uint64_t& value) {
  if (text.empty()) return true;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

}  // namespace

format::Level Options::level_in(uint64_t step) const {
  if (step < steps.first || step >= steps.end) return format::Level::kOff;
  return (step - steps.first) % every == 0 ? level : format::Level::kModules;
}

std::string_view level_name(format::Level level) {
  return level == format::Level::kOff ? "off" : kLevelNames.at(static_cast<size_t>(level));
}

format::Level parse_level(std::string_view text) {
  for (const auto level : {format::Level::kModules, format::Level::kOps, format::Level::kShapes}) {
    if (text == level_name(level)) return level;
  }
  throw std::invalid_argument("unknown level " + in_quotes(text) +
                              ": choose modules, ops or shapes");
}

StepRange parse_steps(std::string_view text) {
  StepRange range;
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos || !parse_bound(text.substr(0, colon), range.first) ||
      !parse_bound(text.substr(colon + 1), range.end)) {
    throw std::invalid_argument("steps " + in_quotes(text) +
                                " is not a range of whole numbers such as 10:20, 10: or :20");
  }
  if (range.first >= range.end) {
    throw std::invalid_argument("steps " + in_quotes(text) + " holds no step: A:B leaves out B");
  }
  return range;
}

uint64_t parse_size(std::string_view text) {
  double number = 0;
  const char* last = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), last, number);
  std::string unit;
  for (const char letter : std::string_view(rest, static_cast<size_t>(last - rest))) {
    if (letter != ' ') unit += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  double bytes = -1;
  if (unit.empty() || unit == "b") bytes = number;
  double scale = 1;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    scale *= 1024;
    if (unit == prefix || unit == prefix + "b" || unit == prefix + "ib") bytes = number * scale;
  }
  if (error != std::errc() || !(bytes == 0 || (bytes >= 1 && bytes < 0x1p62))) {
    throw std::invalid_argument("size " + in_quotes(text) +
                                " is not a size such as 500M or 2GiB, or 0 for no limit");
  }
  return static_cast<uint64_t>(bytes);
}

uint32_t parse_budget(std::string_view percent) {
  double number = 0;
  const char* end = percent.data() + percent.size() - (percent.ends_with('%') ? 1 : 0);
  if (std::from_chars(percent.data(), end, number).ptr != end ||
      !(number >= 0.01 && number <= 100)) {
    throw std::invalid_argument("the budget " + in_quotes(percent) +
                                " is not a percentage from 0.01 to 100, such as 1");
  }
  return static_cast<uint32_t>(std::lround(number * 1e4));
}

void Options::set_python_rate(std::string_view text) {
  uint64_t rate = UINT64_MAX;
  if (!parse_bound(text, rate) || rate > kMaxPythonRate) {
    throw std::invalid_argument("the Python rate " + in_quotes(text) +
                                " is not a whole number of samples a second up to " +
                                std::to_string(kMaxPythonRate) + ", or 0 for none");
  }
  python_rate = static_cast<uint32_t>(rate);
  python_rate_adapts = false;
}

void validate(const Options& options) {
  if (options.every == 0) throw std::invalid_argument("every must be at least 1");
  if (options.budget_ppm != 0 && options.every != 1) {
    throw std::invalid_argument("budget and every both choose steps: give one of them");
  }
  if (options.budget_ppm != 0 && options.memory) {
    throw std::invalid_argument(
        "memory must follow the allocations of every step, so it cannot keep to a budget: give one "
        "of them");
  }
  if (options.keep_bytes != 0 && options.keep_bytes < kMinKeepBytes) {
    throw std::invalid_argument("keep must be at least 64K, or 0 for no limit");
  }
}

std::string serialize(const std::vector<Options>& recordings) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  for (const Options& options : recordings) {
    out << options.folder << ' ' << options.leader << ' ' << options.owner << ' '
        << level_name(options.level) << ' ' << options.steps.first << ' ' << options.steps.end
        << ' ' << options.every << ' ' << options.keep_bytes << ' ' << options.ends_followers << ' '
        << options.memory << ' ' << options.devices << ' ' << options.python_rate << ' '
        << options.python_rate_adapts << ' ' << options.budget_ppm << ' ';
  }
  return out.str();
}

std::vector<Options> deserialize(std::string_view text) {
  std::istringstream in{std::string(text)};
  in.imbue(std::locale::classic());
  std::vector<Options> recordings;
  while (!(in >> std::ws).eof()) {
    Options options;
    std::string level;
    if (!(in >> options.folder >> options.leader >> options.owner >> level >> options.steps.first >>
          options.steps.end >> options.every >> options.keep_bytes >> options.ends_followers >>
          options.memory >> options.devices >> options.python_rate >> options.python_rate_adapts >>
          options.budget_ppm)) {
      throw std::invalid_argument(std::string(kRecordingVariable) + " is malformed: unset it");
    }
    options.level = parse_level(level);
    validate(options);
    recordings.push_back(options);
  }
  return recordings;
}

}  // namespace opscope::record
