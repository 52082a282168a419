#include "record/folder.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <sstream>
#include <system_error>

#include "format/checksum.h"
#include "format/folder_listing.h"
#include "record/standard_error.h"

namespace opscope::record {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kClaimFile = ".opscope-claim";
// Whoever locks this byte of it may look at the claims and change them. Each member of the job
// locks one of the bytes that follow.
constexpr off_t kChangeByte = 0;
constexpr off_t kToTheEnd = 0;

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

[[noreturn]] void refuse_as_taken(const fs::path& folder, const std::string& why) {
  throw FolderError(std::make_error_code(std::errc::file_exists), folder.string() + " " + why);
}

[[noreturn]] void refuse_as_in_use(const fs::path& folder, const std::string& holder) {
  refuse_as_taken(folder, "is in use: " + holder +
                              " is recording into it. Choose another output folder. If both are "
                              "parts of one distributed job, give them the same " +
                              kJobVariable + " in their environment");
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

/// False only if another claim has the lock: a file system without locks refuses nobody.
bool lock_bytes(int fd, int command, short type, off_t first, off_t count) {
  struct flock range {};
  range.l_type = type;
  range.l_start = first;
  range.l_len = count;
  while (fcntl(fd, command, &range) != 0) {
    if (errno != EINTR) return errno != EAGAIN && errno != EACCES;
  }
  return command != F_OFD_GETLK || range.l_type == F_UNLCK;
}

bool has_other_members(int fd) {
  return !lock_bytes(fd, F_OFD_GETLK, F_WRLCK, kChangeByte + 1, kToTheEnd);
}

bool lock_member(int fd, const std::string& member) {
  const uint64_t hash = format::checksum(member.data(), member.size());
  return lock_bytes(fd, F_OFD_SETLK, F_WRLCK, kChangeByte + 1 + static_cast<off_t>(hash >> 2U), 1);
}

/// The file's contents: the job and its first process, as texts that each end in a zero byte.
struct Holder {
  Job job;
  std::string process;

  static Holder read(int fd) {
    std::string text(format::kBlockBytes, '\0');
    text.resize(std::max<ssize_t>(pread(fd, text.data(), text.size(), 0), 0));
    std::istringstream in(text);
    Holder holder;
    for (std::string* part : {&holder.process, &holder.job.name, &holder.job.address}) {
      std::getline(in, *part, '\0');
    }
    if (holder.process.empty()) holder.process = "another process";
    return holder;
  }

  /// A whole block, which also shows that there is room for a trace's header.
  void write(int fd) const {
    std::string text = process + '\0' + job.name + '\0' + job.address;
    text.resize(format::kBlockBytes);
    const ssize_t written = pwrite(fd, text.data(), text.size(), 0);
    if (written == std::ssize(text)) return;
    throw std::system_error(written < 0 ? errno : ENOSPC, std::generic_category());
  }
};

/// Whether this process or one of its workers wrote the file.
bool is_own(const format::ListedFile& file) {
  const format::StartInfo& start_info = file.header.start_info;
  const uint32_t pid = file.header.workers.owner != 0 ? start_info.parent_pid : start_info.pid;
  return pid == static_cast<uint32_t>(getpid()) && is_from_this_host(file.path);
}

/// A job may be running without a claim, as one that has closed its descriptors is. Idle workers
/// do not count: they keep their files open until they next notice that the recording is over.
void refuse_if_running(const fs::path& folder, const std::vector<format::ListedFile>& traces) {
  for (const format::ListedFile& file : traces) {
    const uint32_t pid = file.header.start_info.pid;
    const bool is_worker =
        format::StepState::unpack(file.header.step_state).source == format::StepSource::kParent ||
        (is_own(file) && file.header.workers.owner != 0);
    if (file.state == format::ListedFile::State::kRunning && !is_worker) {
      refuse_as_in_use(folder, "process " + std::to_string(pid));
    }
  }
}

bool holds_files(const fs::path& folder) {
  return std::ranges::any_of(fs::directory_iterator(folder), [](const auto& entry) {
    return entry.path().filename() != kClaimFile;
  });
}

}  // namespace

FolderClaim::FolderClaim(const fs::path& wanted, bool force, const Job& job)
    : folder_(wanted.empty() ? create_dated_folder() : wanted) {
  try {
    fs::create_directories(folder_);
    path_ = fs::absolute(folder_) / kClaimFile;
    claim(force, job);
  } catch (const FolderError&) {
    release();
    throw;
  } catch (const std::system_error& error) {
    release();
    refuse(folder_, error.code());
  }
}

int FolderClaim::open_exclusively() {
  for (;;) {
    const int fd = file_.emplace(path_, O_RDWR | O_CREAT | O_NOFOLLOW).status().fd;
    lock_bytes(fd, F_OFD_SETLKW, F_WRLCK, kChangeByte, 1);
    if (file_->is_at_its_path()) return fd;  // The last member may have left meanwhile.
  }
}

void FolderClaim::claim(bool force, const Job& job) {
  const int fd = open_exclusively();
  const bool is_shared = has_other_members(fd);
  const Holder holder =
      is_shared ? Holder::read(fd)
                : Holder{job, "process " + std::to_string(getpid()) + " on " + host_name()};
  if (!job.is_same_as(holder.job) || !lock_member(fd, job.member)) {
    refuse_as_in_use(folder_, holder.process);
  }
  std::vector<format::ListedFile> earlier = format::list_folder(folder_);
  if (is_shared) {
    std::erase_if(earlier, [](const auto& file) { return !is_own(file); });
  } else {
    holder.write(fd);
  }
  refuse_if_running(folder_, earlier);
  if (!force && (is_shared ? !earlier.empty() : holds_files(folder_))) {
    refuse_as_taken(folder_,
                    "already exists. Choose another output folder, or replace the traces in it "
                    "with --force (force=True in Python)");
  }
  for (const format::ListedFile& file : earlier) fs::remove(file.path);
  lock_bytes(fd, F_OFD_SETLK, F_UNLCK, kChangeByte, 1);
  if (is_shared && job.name.empty()) {
    warn("warning: " + holder.process + " is also recording into " + folder_.string() +
         ". Reports will add the two up, as parts of one distributed job. If they are not, choose "
         "another output folder");
  }
}

void FolderClaim::release() noexcept {
  if (!file_) return;
  try {
    const int fd = file_->status().fd;
    lock_bytes(fd, F_OFD_SETLKW, F_WRLCK, kChangeByte, 1);
    // If the folder was moved or removed, the path may by now be another job's.
    if (file_->is_at_its_path() && !has_other_members(fd)) unlink(path_.c_str());
    lock_bytes(fd, F_OFD_SETLK, F_UNLCK, kChangeByte, kToTheEnd);
  } catch (const std::exception&) {
    // The file is gone, and its locks with it.
  }
  file_.reset();
}

}  // namespace opscope::record
