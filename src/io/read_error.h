#pragma once

#include <stdexcept>

namespace opscope::io {

/// A file that cannot be read at all. The message names the file, the cause and the next step.
class ReadError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace opscope::io
