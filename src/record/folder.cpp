#include "record/folder.h"

#include <fcntl.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <ctime>
#include <string>
#include <system_error>

#include "trace/descriptor.h"
#include "trace/format.h"

namespace opscope::record {
namespace {

namespace fs = std::filesystem;

/// A system_error whose message is the given sentence alone.
class FolderError : public std::system_error {
 public:
  FolderError(std::error_code code, const std::string& message)
      : std::system_error(code), message_(message) {}
  [[nodiscard]] const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;
};

[[noreturn]] void refuse(const fs::path& folder, std::error_code code) {
  throw FolderError(code, "cannot record into " + folder.string() + ": " + code.message() +
                              ". Choose another output folder");
}

fs::path create_dated_folder() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 64> stem{};
  const std::string name(stem.data(),
                         std::strftime(stem.data(), stem.size(), "opscope-%Y%m%d-%H%M%S", &local));
  for (int attempt = 1;; ++attempt) {
    fs::path folder = attempt == 1 ? name : name + "-" + std::to_string(attempt);
    std::error_code error;
    if (fs::create_directory(folder, error)) return folder;
    if (error && error != std::errc::file_exists) refuse(folder, error);
  }
}

void check_writable(const fs::path& folder) {
  std::string probe = folder / ".probe-XXXXXX";
  const trace::Descriptor file(mkostemp(probe.data(), O_CLOEXEC));
  if (!file) refuse(folder, {errno, std::generic_category()});
  unlink(probe.c_str());
  const int error_number = posix_fallocate(file.get(), 0, trace::kBlockBytes);
  if (error_number != 0) refuse(folder, {error_number, std::generic_category()});
}

}  // namespace

fs::path prepare_folder(const fs::path& wanted, bool force) {
  fs::path folder = wanted.empty() ? create_dated_folder() : wanted;
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) refuse(folder, error);
  const bool empty = fs::is_empty(folder, error);
  if (error) refuse(folder, error);
  if (!empty && !force) {
    throw FolderError(std::make_error_code(std::errc::file_exists),
                      folder.string() +
                          " already exists. Choose another output folder, or replace the traces "
                          "in it with --force (force=True in Python)");
  }
  // Unlinked, never truncated: a process that still maps one would get SIGBUS.
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() != trace::kFileExtension || entry.is_directory()) continue;
    if (fs::remove(entry.path(), error); error) refuse(folder, error);
  }
  check_writable(folder);
  return folder;
}

}  // namespace opscope::record
