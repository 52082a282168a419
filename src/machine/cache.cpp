#include "machine/cache.h"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "machine/processor.h"

namespace opscope::machine {
namespace {

std::filesystem::path path_in(const char* variable) {
  const char* value = secure_getenv(variable);
  return value != nullptr ? value : "";
}

std::filesystem::path home_folder() {
  if (auto home = path_in("HOME"); !home.empty()) return home;
  std::array<char, 4096> texts{};
  passwd user{};
  passwd* found = nullptr;
  getpwuid_r(getuid(), &user, texts.data(), texts.size(), &found);
  return found != nullptr ? found->pw_dir : "/";
}

}  // namespace

std::filesystem::path cache_folder() {
  if (auto chosen = path_in("OPSCOPE_CACHE"); !chosen.empty()) return chosen;
  const std::filesystem::path cache = path_in("XDG_CACHE_HOME");
  return (cache.empty() ? home_folder() / ".cache" : cache) / "opscope";
}

std::string name_for_this_processor(const std::string& name) {
  const Processor& processor = this_processor();
  return name + "-" + std::to_string(std::hash<std::string>()(processor.name + processor.model));
}

}  // namespace opscope::machine
