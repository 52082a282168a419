#include "format/folder_listing.h"

#include <sys/file.h>

#include "format/checksum.h"
#include "format/descriptor.h"

namespace opscope::format {
namespace {

ListedFile inspect(const std::filesystem::path& path) {
  ListedFile file{path};
  const Descriptor opened(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const int lock_error = flock(opened.get(), LOCK_SH | LOCK_NB) == 0 ? 0 : errno;
  FileHeader header;
  if (pread(opened.get(), &header, sizeof header, 0) != sizeof header ||
      header.start_info.checksum != header_checksum(header.start_info)) {
    return file;
  }
  file.header = header;
  file.bytes = static_cast<uint64_t>(lseek(opened.get(), 0, SEEK_END));
  if (lock_error != 0 && header.stop_info.checksum != header_checksum(header.stop_info)) {
    file.state =
        lock_error == EWOULDBLOCK ? ListedFile::State::kRunning : ListedFile::State::kUnknown;
  }
  return file;
}

}  // namespace

std::vector<ListedFile> list_folder(const std::filesystem::path& folder) {
  std::vector<ListedFile> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    std::error_code error;
    if (entry.path().extension() == kFileExtension && !entry.is_directory(error)) {
      files.push_back(inspect(entry.path()));
    }
  }
  return files;
}

}  // namespace opscope::format
