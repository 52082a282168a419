// A file's text in UTF-8, whether it is compressed with gzip or zstd, or is in UTF-16 or UTF-32.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

namespace opscope::io {

class ByteSource;

class TextStream {
 public:
  /// Throws ReadError, here and in read(), if the system cannot read the file.
  explicit TextStream(const std::filesystem::path& path);
  ~TextStream();

  /// Gives fewer than `size` bytes only at the end.
  size_t read(char* out, size_t size);

  /// How much of the file has been read, from 0 to 1.
  [[nodiscard]] double share_read() const;
  /// What is wrong with the compression, to follow the file's name. Empty if nothing is.
  [[nodiscard]] const std::string& error_message() const { return error_message_; }

 private:
  uint64_t file_bytes_ = 0;
  uint64_t read_bytes_ = 0;
  std::string error_message_;
  std::unique_ptr<ByteSource> source_;  // The last of a chain that starts at the file.
};

}  // namespace opscope::io
