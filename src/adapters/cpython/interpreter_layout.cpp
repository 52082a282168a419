#include "adapters/cpython/interpreter_layout.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cmath>
#include <stdexcept>
#include <system_error>
#include <thread>

#include "adapters/cpython/frames.h"
#include "adapters/cpython/stack_reader.h"

namespace opscope::cpython {
namespace {

constexpr int kNewestMinorVersion = 14;
constexpr size_t kMostRuntimeBytes = size_t{2} << 20U;
constexpr size_t kMostPthreadBytes = 2048;

/// The calling thread holds it, which no other words in the runtime say in the same way.
const Gil* find_gil() {
  PyObject* interval = PyObject_CallNoArgs(PySys_GetObject("getswitchinterval"));
  const double interval_us = interval != nullptr ? PyFloat_AsDouble(interval) * 1e6 : 0;
  Py_XDECREF(interval);
  PyErr_Clear();
  const auto* runtime = static_cast<const char*>(dlsym(RTLD_DEFAULT, "_PyRuntime"));
  const PyThreadState* own = PyThreadState_Get();
  BlockCache memory;
  Gil gil{};
  for (size_t offset = 0; runtime != nullptr && offset < kMostRuntimeBytes &&
                          memory.read(address_of(runtime + offset), &gil, offsetof(Gil, cond));
       offset += alignof(Gil)) {
    if (gil.last_holder == own && gil.locked == 1 &&
        std::abs(static_cast<double>(gil.interval_us) - interval_us) < 1) {
      return reinterpret_cast<const Gil*>(runtime + offset);
    }
  }
  return nullptr;
}

/// It takes two threads to tell an id from a number that happens to equal it. Zero if there is
/// none.
size_t find_os_thread_offset() {
  const auto holds = [](pthread_t thread, size_t offset, pid_t os_thread) {
    pid_t stored = 0;
    return read_memory(thread + offset, &stored, sizeof stored) && stored == os_thread;
  };
  size_t found = 0;
  std::thread([&, first = pthread_self(), first_id = gettid()] {
    for (size_t offset = 0; offset < kMostPthreadBytes && found == 0; offset += sizeof(pid_t)) {
      if (holds(first, offset, first_id) && holds(pthread_self(), offset, gettid())) found = offset;
    }
  }).join();
  return found;
}

/// Whether the sampler's reading of the calling thread agrees with the interpreter's own.
bool reads_own_stack() {
  std::vector<Address> blocks;
  PyThreadState thread;
  std::vector<sampling::Frame> frames;
  StackReader reader("");
  PyFrameObject* frame = PyEval_GetFrame();
  return reader.read(address_of(PyThreadState_Get()), blocks, thread, frames) && !frames.empty() &&
         frame != nullptr && static_cast<int>(frames.back().line) == PyFrame_GetLineNumber(frame);
}

}  // namespace

InterpreterLayout find_interpreter_layout(std::string standard_library) {
  if (char copy = 0; !read_memory(address_of(&kNewestMinorVersion), &copy, 1)) {
    throw std::system_error(errno, std::generic_category(), "this system forbids process_vm_readv");
  }
  const bool is_known = PY_MINOR_VERSION <= kNewestMinorVersion && reads_own_stack();
  InterpreterLayout layout{PyInterpreterState_Get(), is_known ? find_gil() : nullptr,
                           find_os_thread_offset(), std::move(standard_library)};
  if (layout.gil == nullptr || layout.os_thread_offset == 0) {
    const std::string_view version = Py_GetVersion();
    throw std::runtime_error("opscope does not know the insides of this Python " +
                             std::string(version.substr(0, version.find(' '))));
  }
  return layout;
}

}  // namespace opscope::cpython
