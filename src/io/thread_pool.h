// Asio's thread pool, behind a header that is quick to compile.
#pragma once

#include <functional>
#include <future>
#include <memory>

namespace opscope::io {

/// The cores that this process may run on.
size_t usable_cores();

/// Its threads end with it, so none is left in a program that goes on to fork.
class ThreadPool {
 public:
  explicit ThreadPool(size_t threads);
  /// Waits for the tasks that have started, and drops the others.
  ~ThreadPool();

  /// Tasks start in the order they were submitted. The future gives what the task threw.
  /// If the system refused every thread, the task runs at once on the caller's.
  std::future<void> submit(std::function<void()> task);

 private:
  struct Threads;
  std::unique_ptr<Threads> threads_;
};

}  // namespace opscope::io
