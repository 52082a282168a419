#include "io/text_stream.h"

#include <fcntl.h>
#include <iconv.h>
#include <isa-l/igzip_lib.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "format/descriptor.h"
#include "io/read_error.h"

namespace opscope::io {

class TextStream::Stage {
 public:
  virtual ~Stage() = default;

  size_t read(char* out, size_t size) {
    size_t done = ahead_.copy(out, size);
    ahead_.erase(0, done);
    while (done < size && !has_ended_) {
      const size_t got = produce(out + done, size - done);
      has_ended_ = got == 0;
      done += got;
    }
    return done;
  }

  std::string_view peek(size_t size) {
    std::string start(size, '\0');
    start.resize(read(start.data(), size));
    ahead_.insert(0, start);
    return std::string_view(ahead_).substr(0, size);
  }

  void skip(size_t peeked) { ahead_.erase(0, peeked); }

 private:
  /// Zero at the end.
  virtual size_t produce(char* out, size_t size) = 0;

  std::string ahead_;
  bool has_ended_ = false;
};

namespace {

using namespace std::string_view_literals;
using Stage = TextStream::Stage;

constexpr size_t kStageBytes = size_t{1} << 16U;
constexpr std::string_view kGzipMagic = "\x1f\x8b";
constexpr int kMostGzipLayers = 4;

class FileStage : public Stage {
 public:
  FileStage(const std::filesystem::path& path, uint64_t& file_bytes, uint64_t& read_bytes)
      : path_(path),
        fd_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)),
        read_bytes_(read_bytes) {
    struct stat status {};
    if (!fd_ || fstat(fd_.get(), &status) != 0) refuse("opened");
    file_bytes = static_cast<uint64_t>(status.st_size);
  }

 private:
  [[noreturn]] void refuse(const std::string& what) const {
    const std::string why = std::generic_category().message(errno);
    throw io::ReadError(path_.string() + " cannot be " + what + ": " + why);
  }

  size_t produce(char* out, size_t size) override {
    ssize_t got = 0;
    while ((got = ::read(fd_.get(), out, size)) < 0) {
      if (errno != EINTR) refuse("read");
    }
    read_bytes_ += static_cast<uint64_t>(got);
    return static_cast<size_t>(got);
  }

  std::filesystem::path path_;
  format::Descriptor fd_;
  uint64_t& read_bytes_;
};

class GzipStage : public Stage {
 public:
  GzipStage(std::unique_ptr<Stage> source, std::string& complaint)
      : source_(std::move(source)), complaint_(complaint) {
    isal_inflate_init(&state_);
    start_member();
  }

 private:
  /// Keeps what is left of the input, and adds to it.
  void refill() {
    if (state_.avail_in != 0) std::copy_n(state_.next_in, state_.avail_in, input_.begin());
    state_.avail_in += static_cast<uint32_t>(
        source_->read(input_.data() + state_.avail_in, input_.size() - state_.avail_in));
    state_.next_in = reinterpret_cast<uint8_t*>(input_.data());
  }

  // A whole header must be at hand: ISA-L 2.30 loses its place in one that comes in pieces.
  void start_member() {
    if (state_.avail_in < kStageBytes / 2) refill();
    const std::string_view input(reinterpret_cast<char*>(state_.next_in), state_.avail_in);
    is_done_ = !input.starts_with(kGzipMagic);
    if (is_done_ && input.find_first_not_of("\0\r\n "sv) != std::string_view::npos) {
      complaint_ = "has other bytes after its gzip data";
    }
    uint8_t* const next_in = state_.next_in;
    isal_inflate_reset(&state_);
    state_.crc_flag = ISAL_GZIP;
    state_.next_in = next_in;
    state_.avail_in = static_cast<uint32_t>(input.size());
  }

  size_t produce(char* out, size_t size) override {
    state_.next_out = reinterpret_cast<uint8_t*>(out);
    state_.avail_out = static_cast<uint32_t>(size);
    while (!is_done_ && state_.avail_out == size) {
      if (state_.avail_in == 0) refill();
      const bool is_starved = state_.avail_in == 0;
      const int result = isal_inflate(&state_);
      if (result == ISAL_INCORRECT_CHECKSUM) {
        give_up("fails its gzip checksum, so some of its names or times are wrong");
      } else if (result != ISAL_DECOMP_OK) {
        give_up("has damaged gzip data, after which nothing can be read");
      } else if (state_.block_state == ISAL_BLOCK_FINISH) {
        start_member();
      } else if (is_starved && state_.avail_out == size) {
        give_up("ends in the middle of its gzip data");
      }
    }
    return size - state_.avail_out;
  }

  void give_up(const char* complaint) {
    complaint_ = complaint;
    is_done_ = true;
  }

  std::unique_ptr<Stage> source_;
  std::string& complaint_;
  std::string input_ = std::string(kStageBytes, '\0');
  inflate_state state_ = {};
  bool is_done_ = false;
};

class WideStage : public Stage {
 public:
  WideStage(std::unique_ptr<Stage> source, iconv_t converter, size_t unit_bytes)
      : source_(std::move(source)), converter_(converter), unit_bytes_(unit_bytes) {}
  ~WideStage() override { iconv_close(converter_); }

 private:
  void convert() {
    const size_t kept = input_.size();
    input_.resize(kStageBytes);
    input_.resize(kept + source_->read(&input_[kept], kStageBytes - kept));
    output_.resize(2 * kStageBytes);
    char* in = input_.data();
    char* out = output_.data();
    size_t in_left = input_.size();
    size_t out_left = output_.size();
    while (iconv(converter_, &in, &in_left, &out, &out_left) == SIZE_MAX && errno == EILSEQ) {
      *out++ = '\xff';  // Not UTF-8 either, so the parser counts it.
      --out_left;
      in += unit_bytes_;
      in_left -= unit_bytes_;
    }
    input_.erase(0, input_.size() - in_left);
    output_.resize(output_.size() - out_left);
  }

  size_t produce(char* out, size_t size) override {
    if (output_.empty()) convert();
    const size_t count = output_.copy(out, size);
    output_.erase(0, count);
    return count;
  }

  std::unique_ptr<Stage> source_;
  iconv_t converter_;
  size_t unit_bytes_;
  std::string input_;
  std::string output_;
};

/// JSON starts with two ASCII characters or a byte order mark, so the zeros tell (RFC 4627).
std::string_view wide_encoding(std::string_view start) {
  if (start.size() < 4 || start == "\0\0\0\0"sv) return {};
  if (start.starts_with("\0\0"sv)) return "UTF-32BE";
  if (start.ends_with("\0\0"sv)) return start[1] == 0 || start[1] == '\xfe' ? "UTF-32LE" : "";
  if (start.starts_with("\xfe\xff") || (start[0] == 0 && start[2] == 0)) return "UTF-16BE";
  if (start.starts_with("\xff\xfe") || (start[1] == 0 && start[3] == 0)) return "UTF-16LE";
  return {};
}

}  // namespace

TextStream::TextStream(const std::filesystem::path& path)
    : last_(std::make_unique<FileStage>(path, file_bytes_, read_bytes_)) {
  for (int layer = 0; layer < kMostGzipLayers && last_->peek(2) == kGzipMagic; ++layer) {
    last_ = std::make_unique<GzipStage>(std::move(last_), complaint_);
  }
  if (const std::string encoding(wide_encoding(last_->peek(4))); !encoding.empty()) {
    iconv_t converter = iconv_open("UTF-8", encoding.c_str());
    if (reinterpret_cast<intptr_t>(converter) == -1) {
      throw io::ReadError(path.string() + " is in " + encoding +
                          ", which this system cannot convert. Save it as UTF-8");
    }
    last_ = std::make_unique<WideStage>(std::move(last_), converter, encoding[4] == '1' ? 2 : 4);
  }
  while (last_->peek(3) == "\xef\xbb\xbf") last_->skip(3);
}

TextStream::~TextStream() = default;

size_t TextStream::read(char* out, size_t size) { return last_->read(out, size); }

double TextStream::share_read() const {
  return static_cast<double>(read_bytes_) /
         static_cast<double>(std::max({file_bytes_, read_bytes_, uint64_t{1}}));
}

}  // namespace opscope::io
