#include "machine/processor_cache.h"

#include <cstdlib>
#include <fstream>

namespace opscope::machine {
namespace {

std::filesystem::path cache_folder() {
  const auto variable = [](const char* name) {
    const char* value = secure_getenv(name);
    return std::filesystem::path(value != nullptr ? value : "");
  };
  if (!variable("OPSCOPE_CACHE").empty()) return variable("OPSCOPE_CACHE");
  const std::filesystem::path cache = variable("XDG_CACHE_HOME");
  return (cache.empty() ? variable("HOME") / ".cache" : cache) / "opscope";
}

}  // namespace

std::string processor_identity(std::istream& cpuinfo) {
  std::string identity;
  for (std::string line; std::getline(cpuinfo, line) && !line.empty();) {
    for (const char* key : {"vendor_id", "cpu family", "model", "CPU implementer", "CPU part"}) {
      if (line.starts_with(key)) identity += line + '\n';
    }
  }
  return identity;
}

std::filesystem::path processor_cache_file(const std::string& name) {
  std::ifstream cpuinfo("/proc/cpuinfo");
  const size_t hash = std::hash<std::string>()(processor_identity(cpuinfo));
  return cache_folder() / (name + "-" + std::to_string(hash));
}

}  // namespace opscope::machine
