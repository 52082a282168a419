// A file that is streamed out and appears under its name only once it is whole.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "io/file.h"

namespace opscope::io {

/// Every failure throws std::system_error, with the target's name. Without a commit, nothing is
/// left behind.
class OutputFile {
 public:
  /// A name that ends in ".gz" is compressed. Fails now if the target exists, unless `replaces`.
  explicit OutputFile(std::filesystem::path target, bool replaces = false);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  /// Buffered, so small pieces are cheap.
  void write(std::string_view bytes) {
    buffer_.append(bytes);
    if (buffer_.size() >= kBufferBytes) flush(false);
  }

  void commit();

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

 private:
  static constexpr size_t kBufferBytes = size_t{1} << 18U;
  struct Gzip;

  [[noreturn]] void fail(int error_number) const;
  void flush(bool is_last);
  void put(std::string_view bytes) const;
  [[nodiscard]] bool link_as(const std::filesystem::path& name) const;

  std::filesystem::path target_;
  std::filesystem::path resolved_;  // The same, past symbolic links.
  std::filesystem::path folder_;
  std::filesystem::path partial_;  // Empty while the file has no name.
  bool replaces_;
  File file_;
  std::string buffer_;
  std::unique_ptr<Gzip> gzip_;
};

}  // namespace opscope::io
