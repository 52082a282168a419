// Reads another thread's Python stack while that thread runs.
#pragma once

#include <Python.h>

#include "adapters/cpython/code_table.h"

namespace opscope::cpython {

class StackReader {
 public:
  explicit StackReader(std::string standard_library) : codes_(std::move(standard_library)) {}

  /// Reads the thread state at the address and its frames, outermost first. A function that calls
  /// itself gets one frame. `blocks` are those that the thread's last reading needed, and are
  /// replaced. False if the frames changed meanwhile; `thread` is zero if it could not be read.
  bool read(Address address, std::vector<Address>& blocks, PyThreadState& thread,
            std::vector<sampling::Frame>& frames);
  /// When the last reading found the innermost frame.
  [[nodiscard]] format::ClockPair time() const { return time_; }

 private:
  bool copy_frames(PyThreadState thread);

  BlockCache memory_;
  CodeTable codes_;
  std::vector<RawFrame> raw_;
  format::ClockPair time_;
};

}  // namespace opscope::cpython
