// Where the interpreter and the C library keep what the sampler reads. Their layouts change between
// patch releases, so it is found by its known contents, and not through their private headers.
#pragma once

#include <Python.h>
#include <pthread.h>

#include <string>

namespace opscope::cpython {

/// CPython's _gil_runtime_state.
struct Gil {
  unsigned long interval_us;  // NOLINT(google-runtime-int)
  const PyThreadState* last_holder;
  int locked;
  unsigned long switch_number;  // NOLINT(google-runtime-int)
  pthread_cond_t cond;
  pthread_mutex_t mutex;
  pthread_cond_t switch_cond;
  pthread_mutex_t switch_mutex;
};

struct InterpreterLayout {
  PyInterpreterState* interpreter;
  const Gil* gil;           // In static memory.
  size_t os_thread_offset;  // Of a thread's id in the system, from its pthread_t.
  std::string standard_library;
};

/// Call it from Python. Throws std::runtime_error, with the reason, if this Python cannot be
/// sampled.
InterpreterLayout find_interpreter_layout(std::string standard_library);

}  // namespace opscope::cpython
