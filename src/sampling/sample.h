// A sample of a process's Python threads, on its way from the thread that took it to a file.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <vector>

#include "format/format.h"

namespace opscope::sampling {

struct Function {
  std::string name;
  std::string file = {};
  uint32_t first_line = 0;
  bool is_library = false;
  bool runs_model = false;  // It is torch's, of a module, of autograd or of an optimizer.

  auto operator<=>(const Function&) const = default;
};

// These stand in a stack where its frames are not known.
const Function& unread_frames();
const Function& omitted_frames();

struct Frame {
  const Function* function;  // It outlives every sample and writer.
  uint32_t line = 0;

  bool operator==(const Frame&) const = default;
};

struct ThreadSample {
  uint32_t slot = 0;
  uint32_t os_thread = 0;
  std::string name = {};
  format::ThreadStatus status = format::ThreadStatus::kBlocked;
  std::vector<Frame> frames = {};  // Outermost first. Empty once the thread runs no Python.
};

struct Sample {
  format::ClockPair since;
  format::ClockPair time;
  uint32_t gil_holder = 0;  // A slot.
  int64_t cpu_ns = 0;       // What the Python threads have used since they were last looked at.
  std::vector<ThreadSample> changed = {};
  std::optional<format::CpuUsageRecord> usage = {};
  bool is_in_model = false;  // Every thread that matters is where spans tell as much as samples.
};

}  // namespace opscope::sampling
