// One line on a terminal that shows how far long imports have come, however many run at once.
#pragma once

#include <string>
#include <string_view>

namespace opscope::io {

class Progress {
 public:
  /// Shows nothing for the first half second, or if standard error is no terminal.
  explicit Progress(std::string file_name);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void show(std::string_view verb, double share);

 private:
  std::string file_name_;
  bool is_wanted_;
};

}  // namespace opscope::io
