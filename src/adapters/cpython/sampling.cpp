#include "adapters/cpython/sampling.h"

#include <unistd.h>

#include "adapters/cpython/frames.h"
#include "adapters/cpython/probes.h"
#include "adapters/cpython/python_threads.h"
#include "adapters/cpython/reference.h"
#include "record/recorder.h"

namespace opscope::cpython {
namespace {

using record::Recorder;

// A forked child leaks these, since their threads are gone and their locks may be held.
sampling::Sampler* g_sampler = nullptr;
ThreadNames* g_thread_names = nullptr;
const InterpreterLayout* g_layout = nullptr;
bool g_cannot_sample = false;

/// Its result, or an exception with what failed.
Reference checked(PyObject* result, const char* action) {
  if (result != nullptr) return Reference(result);
  PyErr_Clear();
  throw std::runtime_error(std::string("Python failed to ") + action);
}

/// Python 3.12 and later warn of a fork in a process with threads, so the sampler's step aside.
PyObject* before_fork(PyObject* /*self*/, PyObject* /*arguments*/) {
  if (g_sampler != nullptr) g_sampler->stop_threads();
  Py_RETURN_NONE;
}

PyObject* after_fork(PyObject* /*self*/, PyObject* /*arguments*/) {
  update_sampling();
  Py_RETURN_NONE;
}

void follow_forks(PyObject* os) {
  static PyMethodDef before = {"opscope_before_fork", before_fork, METH_NOARGS, nullptr};
  static PyMethodDef after = {"opscope_after_fork", after_fork, METH_NOARGS, nullptr};
  pthread_atfork(nullptr, nullptr, [] {
    g_sampler = nullptr;
    g_thread_names = nullptr;
  });
  constexpr const char* kAction = "register a hook for forks";
  const Reference hooks =
      checked(Py_BuildValue("{sNsNsN}", "before", PyCFunction_New(&before, nullptr),
                            "after_in_parent", PyCFunction_New(&after, nullptr), "after_in_child",
                            PyCFunction_New(&after, nullptr)),
              kAction);
  const Reference function = checked(PyObject_GetAttrString(os, "register_at_fork"), kAction);
  checked(PyObject_VectorcallDict(function.get(), nullptr, 0, hooks.get()), kAction);
}

/// Those that start later pass a probe.
void name_running_threads() {
  constexpr const char* kAction = "list its threads";
  const Reference threading = checked(PyImport_ImportModule("threading"), kAction);
  const Reference type = checked(PyObject_GetAttrString(threading.get(), "Thread"), kAction);
  install_probe(checked(PyObject_GetAttrString(type.get(), "_bootstrap"), kAction).get(),
                Probe::kThread);
  const Reference active = checked(PyObject_GetAttrString(threading.get(), "_active"), kAction);
  const Reference threads = checked(PyMapping_Values(active.get()), kAction);
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(threads.get()); ++i) {
    PyObject* thread = PyList_GET_ITEM(threads.get(), i);
    const Reference id(PyObject_GetAttrString(thread, "_native_id"));
    const auto os_thread = id ? PyLong_AsLong(id.get()) : -1;
    PyErr_Clear();
    if (os_thread > 0) set_thread_name(os_thread, name_of_thread(thread));
  }
}

void connect() {
  const Reference os = checked(PyImport_ImportModule("os"), "import os");
  const Reference file = checked(PyObject_GetAttrString(os.get(), "__file__"), "find its library");
  const std::filesystem::path folder = std::filesystem::path(utf8_of(file.get())).parent_path();
  auto layout = std::make_unique<InterpreterLayout>(find_interpreter_layout(folder / ""));
  follow_forks(os.get());
  g_layout = layout.release();
}

}  // namespace

void update_sampling() {
  if (g_cannot_sample) return;
  try {
    if (Recorder::get().sampled_sessions().rate == 0) {
      delete std::exchange(g_sampler, nullptr);
      return;
    }
    if (g_layout == nullptr) connect();
    if (g_sampler == nullptr) {
      if (g_thread_names == nullptr) g_thread_names = new ThreadNames;
      name_running_threads();
      g_sampler =
          new sampling::Sampler(std::make_unique<PythonThreads>(*g_layout, *g_thread_names));
    }
    g_sampler->flush();
    g_sampler->start_threads();
  } catch (const std::exception& error) {
    g_cannot_sample = true;
    delete std::exchange(g_sampler, nullptr);
    Recorder::get().add_notice(std::string("Python's stacks are not sampled: ") + error.what() +
                               ".");
  }
}

void flush_samples() {
  if (g_sampler != nullptr) g_sampler->flush();
}

void stop_all_sessions() {
  sampling::Sampler* sampler = std::exchange(g_sampler, nullptr);
  PyThreadState* thread = PyEval_SaveThread();
  if (sampler != nullptr) sampler->flush();
  delete sampler;
  Recorder::get().stop_all();
  PyEval_RestoreThread(thread);
}

void set_thread_name(uint32_t os_thread, std::string name) {
  if (g_thread_names != nullptr) g_thread_names->set(os_thread, std::move(name));
}

}  // namespace opscope::cpython
