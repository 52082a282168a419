#include "machine/processor.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <string_view>

namespace opscope::machine {
namespace {

constexpr auto kModelKeys = std::to_array<std::string_view>(
    {"vendor_id", "cpu family", "model", "CPU implementer", "CPU part"});

std::string trimmed(std::string text) {
  text.erase(text.find_last_not_of(" \t") + 1);
  return text.erase(0, text.find_first_not_of(" \t"));
}

}  // namespace

Processor read_processor(std::istream& cpuinfo) {
  Processor processor;
  for (std::string line; std::getline(cpuinfo, line) && !line.empty();) {
    const size_t colon = line.find(':');
    if (colon == std::string::npos) continue;
    const std::string key = trimmed(line.substr(0, colon));
    const std::string value = trimmed(line.substr(colon + 1));
    if (key == "model name") processor.name = value;
    if (std::ranges::count(kModelKeys, key) != 0) {
      processor.model += (processor.model.empty() ? "" : " ") + value;
    }
  }
  return processor;
}

const Processor& this_processor() {
  static const Processor processor = [] {
    std::ifstream cpuinfo("/proc/cpuinfo");
    return read_processor(cpuinfo);
  }();
  return processor;
}

}  // namespace opscope::machine
