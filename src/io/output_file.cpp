#include "io/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <isa-l/igzip_lib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>

namespace opscope::io {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kNewFileMode = 0666;

fs::path partial_name(const fs::path& folder) {
  std::random_device random;
  return folder / fmt::format(".opscope-{:08x}{:08x}.partial", random(), random());
}

std::string name_in_proc(const File& file) { return fmt::format("/proc/self/fd/{}", file.fd()); }

bool rename_without_replacing(const fs::path& from, const fs::path& to) {
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return true;
  if (errno != EINVAL && errno != ENOSYS) return false;
  // NFS and most FUSE file systems lack the flag.
  if (access(to.c_str(), F_OK) != 0) return rename(from.c_str(), to.c_str()) == 0;
  errno = EEXIST;
  return false;
}

}  // namespace

struct OutputFile::Gzip {
  Gzip() {
    isal_deflate_init(&stream);
    stream.gzip_flag = IGZIP_GZIP;
    stream.level = 1;
    stream.level_buf = scratch.data();
    stream.level_buf_size = scratch.size();
  }

  isal_zstream stream{};
  std::array<uint8_t, ISAL_DEF_LVL1_DEFAULT> scratch{};
  std::array<uint8_t, kBufferBytes> out{};
};

OutputFile::OutputFile(fs::path target, bool replaces)
    : target_(std::move(target)), replaces_(replaces) {
  std::error_code error;
  resolved_ = fs::weakly_canonical(fs::absolute(target_), error);
  if (error) fail(error.value());
  folder_ = resolved_.parent_path();
  const fs::file_status status = fs::symlink_status(resolved_, error);
  if (fs::is_directory(status)) fail(EISDIR);
  if (fs::is_other(status)) {
    throw std::system_error(EINVAL, std::generic_category(),
                            "cannot write " + target_.string() + ", which is no regular file");
  }
  if (fs::exists(status) && !replaces_) fail(EEXIST);
  // A file without a name leaves nothing behind even after SIGKILL, but not every file system has
  // them, and naming one needs /proc.
  file_ = File(open(folder_.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode));
  if (!file_ || access(name_in_proc(file_).c_str(), F_OK) != 0) {
    partial_ = partial_name(folder_);
    const int fd = open(partial_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kNewFileMode);
    if (fd < 0) fail(errno);
    file_ = File(fd);
  }
  if (fs::is_regular_file(status)) {
    fchmod(file_.fd(), static_cast<mode_t>(status.permissions() & fs::perms::all));
  }
  if (target_.extension() == ".gz") gzip_ = std::make_unique<Gzip>();
}

OutputFile::~OutputFile() {
  if (!partial_.empty()) unlink(partial_.c_str());
}

void OutputFile::fail(int error_number) const {
  throw std::system_error(
      error_number, std::generic_category(),
      fmt::format("cannot write {}{}", target_.string(),
                  error_number == EEXIST ? " (choose another name, or use --force)" : ""));
}

void OutputFile::put(std::string_view bytes) const {
  if (!write_all(file_.fd(), bytes)) fail(errno);
}

void OutputFile::flush(bool is_last) {
  if (gzip_ == nullptr) {
    put(buffer_);
  } else {
    isal_zstream& stream = gzip_->stream;
    stream.next_in = reinterpret_cast<uint8_t*>(buffer_.data());
    stream.avail_in = static_cast<uint32_t>(buffer_.size());
    stream.end_of_stream = is_last ? 1 : 0;
    do {
      stream.next_out = gzip_->out.data();
      stream.avail_out = kBufferBytes;
      if (isal_deflate(&stream) != COMP_OK) fail(EIO);
      put({reinterpret_cast<char*>(gzip_->out.data()), kBufferBytes - stream.avail_out});
    } while (is_last ? stream.internal_state.state != ZSTATE_END : stream.avail_in != 0);
  }
  buffer_.clear();
}

bool OutputFile::link_as(const fs::path& name) const {
  return linkat(AT_FDCWD, name_in_proc(file_).c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) ==
         0;
}

void OutputFile::commit() {
  flush(true);
  // Network file systems and quotas report a full disk only here.
  if (fdatasync(file_.fd()) != 0 && errno != EINVAL) fail(errno);
  if (partial_.empty()) {
    partial_ = partial_name(folder_);
    if (!link_as(partial_)) fail(errno);
  }
  const bool renamed = replaces_ ? rename(partial_.c_str(), resolved_.c_str()) == 0
                                 : rename_without_replacing(partial_, resolved_);
  if (!renamed) fail(errno);
  partial_.clear();
}

}  // namespace opscope::io
