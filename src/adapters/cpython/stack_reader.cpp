#include "adapters/cpython/stack_reader.h"

#include <algorithm>

#include "adapters/cpython/interpreter_frames.h"
#include "record/clock.h"

namespace opscope::cpython {
namespace {

constexpr size_t kMostFramesRead = 50'000;  // Also ends a cycle among stale frames.
constexpr size_t kMostSpareBlocks = 12;
constexpr ptrdiff_t kMostOuterFrames = 384;
constexpr ptrdiff_t kMostInnerFrames = 128;

}  // namespace

bool StackReader::copy_frames(PyThreadState thread) {
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
  _PyCFrame call;  // It is on the thread's C stack.
  if (!memory_.read(address_of(thread.cframe), &call, sizeof call)) return false;
  thread.cframe = &call;
#endif
  time_ = record::Clock::get().read_pair();
  raw_.clear();
  PythonFrame frame;
  Address address = address_of(top_frame(thread));
  for (size_t count = 0; address != 0; address = address_of(caller_of(frame))) {
    if (++count > kMostFramesRead || !memory_.read(address, &frame, sizeof frame) ||
        has_left_stack(frame)) {
      return false;
    }
    auto* code = reinterpret_cast<PyCodeObject*>(executable_of(frame));
    if (code == nullptr || (!raw_.empty() && raw_.back().code == address_of(code))) continue;
    raw_.push_back({address_of(code), offset_in(frame, code)});
  }
  std::ranges::reverse(raw_);
  return true;
}

bool StackReader::read(Address address, std::vector<Address>& blocks, PyThreadState& thread,
                       std::vector<sampling::Frame>& frames) {
  frames.clear();
  memory_.start(blocks);
  const bool has_thread = memory_.read(address, &thread, sizeof thread);
  if (!has_thread) thread = {};
  const bool has_frames = has_thread && copy_frames(thread);
  // The next stack is often deeper, and after a break the next reading needs those beyond it too.
  if (has_frames && blocks.size() > memory_.used_blocks().size() + kMostSpareBlocks) blocks.clear();
  for (const Address block : memory_.used_blocks()) {
    if (std::ranges::count(blocks, block) == 0) blocks.push_back(block);
  }
  if (!has_frames || !codes_.resolve(raw_, frames)) return false;
  if (std::ssize(frames) > kMostOuterFrames + kMostInnerFrames) {
    frames[kMostOuterFrames] = {&sampling::omitted_frames()};
    frames.erase(frames.begin() + kMostOuterFrames + 1, frames.end() - kMostInnerFrames);
  }
  return true;
}

}  // namespace opscope::cpython
