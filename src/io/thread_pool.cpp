#include "io/thread_pool.h"

#include <sched.h>

#include <asio/post.hpp>
#include <asio/thread_pool.hpp>

namespace opscope::io {

size_t usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::thread::hardware_concurrency();
}

struct ThreadPool::Threads : asio::thread_pool {
  using thread_pool::thread_pool;
};

ThreadPool::ThreadPool(size_t threads) : threads_(std::make_unique<Threads>(threads)) {}

ThreadPool::~ThreadPool() = default;

std::future<void> ThreadPool::submit(std::function<void()> task) {
  std::packaged_task<void()> packaged(std::move(task));
  std::future<void> done = packaged.get_future();
  asio::post(*threads_, [run = std::move(packaged)]() mutable { run(); });
  return done;
}

}  // namespace opscope::io
