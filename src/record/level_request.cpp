#include "record/level_request.h"

#include <fstream>
#include <sstream>

#include "format/descriptor.h"

namespace opscope::record {
namespace {

constexpr const char* kRequestFile = ".opscope-level";

}  // namespace

void write_level_request(const std::filesystem::path& folder, const LevelRequest& request) {
  const std::filesystem::path partial = folder / (kRequestFile + ("." + std::to_string(getpid())));
  std::ofstream file(partial);
  file << request.unix_ns << ' ' << static_cast<int>(request.level) << ' ' << request.first_step
       << ' ' << request.end_step << '\n';
  file.close();
  if (!file) {
    throw std::filesystem::filesystem_error("cannot write into the recording's folder", folder,
                                            std::error_code(errno, std::generic_category()));
  }
  std::filesystem::rename(partial, folder / kRequestFile);
}

std::optional<LevelRequest> read_level_request(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / kRequestFile;
  if (access(path.c_str(), R_OK) != 0) return std::nullopt;
  const format::StandardStreamGuard streams;
  const format::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::array<char, 128> text = {};
  if (read(file.get(), text.data(), text.size() - 1) <= 0) return std::nullopt;
  std::istringstream words(text.data());
  LevelRequest request;
  int level = 0;
  words >> request.unix_ns >> level >> request.first_step >> request.end_step;
  if (!words || level < static_cast<int>(format::Level::kModules) ||
      level > static_cast<int>(format::Level::kShapes)) {
    return std::nullopt;
  }
  request.level = static_cast<format::Level>(level);
  return request;
}

}  // namespace opscope::record
