#include "io/thread_pool.h"

#include <sched.h>

#include <asio/post.hpp>
#include <asio/thread_pool.hpp>
#include <system_error>
#include <thread>
#include <vector>

namespace opscope::io {

size_t usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::thread::hardware_concurrency();
}

// Asio's own constructor hangs if the system refuses one of its threads, so they attach later.
struct ThreadPool::Threads {
  ~Threads() { pool.stop(); }

  asio::thread_pool pool{0};
  std::vector<std::jthread> attached;
};

ThreadPool::ThreadPool(size_t threads) : threads_(std::make_unique<Threads>()) {
  try {
    while (threads_->attached.size() < threads) {
      threads_->attached.emplace_back([&pool = threads_->pool] { pool.attach(); });
    }
  } catch (const std::system_error&) {
    return;  // The threads that there are do the work.
  }
}

ThreadPool::~ThreadPool() = default;

std::future<void> ThreadPool::submit(std::function<void()> task) {
  std::packaged_task<void()> packaged(std::move(task));
  std::future<void> done = packaged.get_future();
  if (threads_->attached.empty()) {
    packaged();
  } else {
    asio::post(threads_->pool, [run = std::move(packaged)]() mutable { run(); });
  }
  return done;
}

}  // namespace opscope::io
