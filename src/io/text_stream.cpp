#include "io/text_stream.h"

#include <fcntl.h>
#include <iconv.h>
#include <isa-l/igzip_lib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "io/file.h"
#include "io/read_error.h"

namespace opscope::io {

/// A buffered stream. Large reads go past the buffer.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  /// The next 32 KiB or more, unless the stream ends first.
  std::string_view peek() {
    size_t size = buffered_.size();
    if (size >= kPeekBytes) return buffered_;
    std::memmove(buffer_.data(), buffered_.data(), size);
    for (size_t got = 1; size < kPeekBytes && got != 0; size += got) {
      got = produce(&buffer_[size], buffer_.size() - size);
    }
    return buffered_ = {buffer_.data(), size};
  }

  void skip(size_t peeked) { buffered_.remove_prefix(peeked); }

  /// Zero at the end.
  size_t read_some(char* out, size_t size) {
    if (buffered_.empty() && size >= kPeekBytes) return produce(out, size);
    const size_t count = (buffered_.empty() ? peek() : buffered_).copy(out, size);
    skip(count);
    return count;
  }

 private:
  static constexpr size_t kPeekBytes = size_t{1} << 15U;

  /// Gets room for kPeekBytes at least. Zero at the end.
  virtual size_t produce(char* out, size_t size) = 0;

  std::array<char, 4 * kPeekBytes> buffer_;
  std::string_view buffered_ = {buffer_.data(), 0};
};

namespace {

using namespace std::string_view_literals;

constexpr std::string_view kGzipMagic = "\x1f\x8b";
constexpr std::string_view kZstdMagic = "\x28\xb5\x2f\xfd";
constexpr int kMostCompressionLayers = 4;

class FileSource : public ByteSource {
 public:
  FileSource(const std::filesystem::path& path, uint64_t& file_bytes, uint64_t& read_bytes)
      : path_(path),
        file_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)),
        read_bytes_(read_bytes) {
    struct stat status {};
    if (!file_ || fstat(file_.fd(), &status) != 0) fail("opened");
    file_bytes = static_cast<uint64_t>(status.st_size);
  }

 private:
  [[noreturn]] void fail(const std::string& what) const {
    const std::string why = std::generic_category().message(errno);
    throw ReadError(path_.string() + " cannot be " + what + ": " + why);
  }

  size_t produce(char* out, size_t size) override {
    ssize_t got = 0;
    while ((got = ::read(file_.fd(), out, size)) < 0) {
      if (errno != EINTR) fail("read");
    }
    read_bytes_ += static_cast<uint64_t>(got);
    return static_cast<size_t>(got);
  }

  std::filesystem::path path_;
  File file_;
  uint64_t& read_bytes_;
};

class Decompressor : public ByteSource {
 public:
  Decompressor(std::unique_ptr<ByteSource> source, std::string& error_message)
      : source_(std::move(source)), error_message_(error_message) {}

 protected:
  void fail(std::string error_message) {
    error_message_ = std::move(error_message);
    is_done_ = true;
  }

  std::unique_ptr<ByteSource> source_;
  bool is_done_ = false;

 private:
  /// Skips what it has used of `input`, which is empty at the end. Returns what it wrote.
  virtual size_t decompress(std::string_view input, char* out, size_t size) = 0;

  size_t produce(char* out, size_t size) final {
    size_t written = 0;
    while (!is_done_ && written == 0) written = decompress(source_->peek(), out, size);
    return written;
  }

  std::string& error_message_;
};

class GzipSource : public Decompressor {
 public:
  using Decompressor::Decompressor;

 private:
  // peek() gives a whole header, as it must: ISA-L 2.30 loses its place in one that is split.
  void start_member(std::string_view input) {
    isal_inflate_init(&state_);
    state_.crc_flag = ISAL_GZIP;
    is_done_ = !input.starts_with(kGzipMagic);
    if (is_done_ && input.find_first_not_of("\0\r\n "sv) != std::string_view::npos) {
      fail("has other bytes after its gzip data");
    }
  }

  size_t decompress(std::string_view input, char* out, size_t size) override {
    if (!is_in_member_) start_member(input);
    if (is_done_) return 0;
    state_.next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(input.data()));
    state_.avail_in = static_cast<uint32_t>(input.size());
    state_.next_out = reinterpret_cast<uint8_t*>(out);
    state_.avail_out = static_cast<uint32_t>(size);
    const int result = isal_inflate(&state_);
    source_->skip(input.size() - state_.avail_in);
    is_in_member_ = state_.block_state != ISAL_BLOCK_FINISH;
    if (result == ISAL_INCORRECT_CHECKSUM) {
      fail("fails its gzip checksum, so some of its names or times are wrong");
    } else if (result != ISAL_DECOMP_OK) {
      fail("has damaged gzip data, after which nothing can be read");
    } else if (is_in_member_ && input.empty() && state_.avail_out == size) {
      fail("ends in the middle of its gzip data");
    }
    return size - state_.avail_out;
  }

  inflate_state state_ = {};
  bool is_in_member_ = false;
};

class ZstdSource : public Decompressor {
 public:
  using Decompressor::Decompressor;
  ~ZstdSource() override { ZSTD_freeDCtx(context_); }

 private:
  size_t decompress(std::string_view input, char* out, size_t size) override {
    is_done_ = input.empty() && !is_in_frame_;
    if (is_done_) return 0;
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{out, size, 0};
    const size_t result = ZSTD_decompressStream(context_, &to, &from);
    source_->skip(from.pos);
    is_in_frame_ = result != 0;
    if (ZSTD_isError(result) != 0) {
      fail(std::string("has zstd data that cannot be read (") + ZSTD_getErrorName(result) + ")");
    } else if (is_in_frame_ && input.empty() && to.pos == 0) {
      fail("ends in the middle of its zstd data");
    }
    return to.pos;
  }

  ZSTD_DCtx* context_ = ZSTD_createDCtx();
  bool is_in_frame_ = false;
};

class IconvSource : public ByteSource {
 public:
  IconvSource(std::unique_ptr<ByteSource> source, iconv_t converter, size_t unit_bytes)
      : source_(std::move(source)), converter_(converter), unit_bytes_(unit_bytes) {}
  ~IconvSource() override { iconv_close(converter_); }

 private:
  size_t produce(char* out, size_t size) override {
    const std::string_view input = source_->peek();
    char* in = const_cast<char*>(input.data());
    size_t in_left = input.size();
    size_t out_left = size;
    const bool failed = iconv(converter_, &in, &in_left, &out, &out_left) == SIZE_MAX;
    if (failed && errno == EILSEQ && out_left != 0) {
      *out = '\xff';  // Not UTF-8 either, so the parser counts it.
      --out_left;
      in_left -= unit_bytes_;
    }
    source_->skip(input.size() - in_left);
    return size - out_left;
  }

  std::unique_ptr<ByteSource> source_;
  iconv_t converter_;
  size_t unit_bytes_;
};

/// JSON starts with two ASCII characters or a byte order mark, so the zeros tell (RFC 4627).
std::string wide_encoding(std::string_view start) {
  if (start.size() < 4 || start == "\0\0\0\0"sv) return {};
  if (start.starts_with("\0\0"sv)) return "UTF-32BE";
  if (start.ends_with("\0\0"sv)) return start[1] == 0 || start[1] == '\xfe' ? "UTF-32LE" : "";
  if (start.starts_with("\xfe\xff") || (start[0] == 0 && start[2] == 0)) return "UTF-16BE";
  if (start.starts_with("\xff\xfe") || (start[1] == 0 && start[3] == 0)) return "UTF-16LE";
  return {};
}

}  // namespace

TextStream::TextStream(const std::filesystem::path& path)
    : source_(std::make_unique<FileSource>(path, file_bytes_, read_bytes_)) {
  for (int layer = 0; layer < kMostCompressionLayers; ++layer) {
    if (source_->peek().starts_with(kGzipMagic)) {
      source_ = std::make_unique<GzipSource>(std::move(source_), error_message_);
    } else if (source_->peek().starts_with(kZstdMagic)) {
      source_ = std::make_unique<ZstdSource>(std::move(source_), error_message_);
    }
  }
  if (const std::string encoding = wide_encoding(source_->peek().substr(0, 4)); !encoding.empty()) {
    iconv_t converter = iconv_open("UTF-8", encoding.c_str());
    if (reinterpret_cast<intptr_t>(converter) == -1) {
      throw ReadError(path.string() + " is in " + encoding +
                      ", which this system cannot convert. Save it as UTF-8");
    }
    const size_t unit_bytes = encoding.starts_with("UTF-16") ? 2 : 4;
    source_ = std::make_unique<IconvSource>(std::move(source_), converter, unit_bytes);
  }
  while (source_->peek().starts_with("\xef\xbb\xbf")) source_->skip(3);
}

TextStream::~TextStream() = default;

size_t TextStream::read(char* out, size_t size) {
  size_t done = 0;
  for (size_t got = 1; done < size && got != 0; done += got) {
    got = source_->read_some(out + done, size - done);
  }
  return done;
}

double TextStream::share_read() const {
  return static_cast<double>(read_bytes_) /
         static_cast<double>(std::max({file_bytes_, read_bytes_, uint64_t{1}}));
}

}  // namespace opscope::io
