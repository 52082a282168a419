// Starts, stops, forks and threads at random under the real torch adapter.
// Usage: stress FOLDER LEVEL SEED. It prints how many batches FOLDER/whole must hold.
#include <ATen/Parallel.h>
#include <ATen/ops/ones.h>
#include <ATen/record_function.h>
#include <sys/wait.h>
#include <torch/nn/module.h>

#include <barrier>
#include <iostream>
#include <latch>
#include <random>
#include <shared_mutex>
#include <thread>

#include "opscope/opscope.h"
#include "record/recorder.h"

namespace {

namespace fs = std::filesystem;
using opscope::record::Recorder;

constexpr unsigned kThreads = 3;

// The sanitizer's own allocator hangs a child if another thread was using it at the fork. So a fork
// waits until the others are between two actions, with their sessions and chunks open.
std::shared_mutex g_acting;
std::barrier g_together(kThreads);
std::atomic<int> g_batches = 0;
std::atomic<int> g_failed_children = 0;
thread_local std::latch* t_pauses = nullptr;  // Two, at which this thread's next allocation stops.

void train(const torch::nn::Module& module, unsigned number) {
  const opscope::Scope scope("batch " + std::to_string(number));
  const opscope::ModuleSpan span(module);
  const torch::nn::Module made_on_the_fly;
  const opscope::ModuleSpan inner(made_on_the_fly);
  at::ones({2}).requires_grad_().sin().sum().backward();
  ++g_batches;
}

/// This process's own, and not that of a child which has ended.
fs::path trace_in(const fs::path& folder) {
  const std::string ending = "-" + std::to_string(getpid()) + ".opscope";
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.path().native().ends_with(ending)) return entry.path();
  }
  return {};
}

void fork_and_record() {
  std::unique_lock alone(g_acting);
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    { const opscope::Scope scope("child"); }
    Recorder::get().stop_all();
    _exit(0);
  }
  alone.unlock();
  int status = 0;
  waitpid(child, &status, 0);
  g_failed_children += status != 0 ? 1 : 0;
}

/// A new thread allocates its copy of the callbacks while it holds torch's lock on them.
void fork_while_torchs_lock_is_held() {
  at::getStepCallbacksUnlessEmpty(at::RecordScope::FUNCTION);
  std::array<std::latch, 2> pauses = {std::latch(1), std::latch(1)};
  const std::jthread holder([&] {
    t_pauses = pauses.data();
    at::getStepCallbacksUnlessEmpty(at::RecordScope::FUNCTION);
  });
  pauses[0].wait();
  fork_and_record();
  pauses[1].count_down();
}

/// A session that follows another, as a worker's does, and whose writes then fail.
void follow_and_fail(const opscope::Session& leader, const fs::path& folder,
                     const torch::nn::Module& module) {
  fs::create_directories(folder);
  const auto follower = Recorder::get().start({.folder = folder,
                                               .keep_bytes = opscope::record::kMinKeepBytes,
                                               .leader = trace_in(leader.path()),
                                               .inherited = false});
  for (unsigned round = 0; round < 8; ++round) {
    if (round == 4) fs::resize_file(trace_in(folder), 0);
    leader.step();
    train(module, round);
  }
  Recorder::get().stop(follower);
  fs::remove_all(folder);
}

void act_at_random(const opscope::Session& whole, const fs::path& folder, unsigned seed,
                   const torch::nn::Module& module) {
  std::mt19937 random(seed);
  std::optional<opscope::Session> own;
  g_together.arrive_and_wait();
  for (int action = 0; action < 150; ++action) {
    std::shared_lock acting(g_acting);
    switch (random() % 8) {
      case 0:
        own.emplace(opscope::Options{.output = folder / std::to_string(action),
                                     .level = std::array{"modules", "ops", "shapes"}[random() % 3],
                                     .every = 1 + random() % 3,
                                     .keep = "64K",
                                     .memory = random() % 2 == 0});
        break;
      case 1:
        own.reset();
        break;
      case 2:
        (own ? *own : whole).step();
        break;
      case 3:
        acting.unlock();
        fork_and_record();
        break;
      case 4:
        std::thread(train, std::cref(module), random()).join();
        break;
      case 5:
        follow_and_fail(whole, folder / "follower", module);
        break;
      default:
        train(module, random());
    }
  }
  g_together.arrive_and_wait();
}

}  // namespace

void* operator new(size_t bytes) {
  if (std::latch* pauses = std::exchange(t_pauses, nullptr)) {
    pauses[0].count_down();
    pauses[1].wait();
  }
  return std::malloc(bytes);
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

int main(int /*argc*/, char** argv) {
  const fs::path folder = argv[1];
  const auto seed = static_cast<unsigned>(std::stoul(argv[3]));
  at::set_num_threads(1);
  torch::nn::Module module;
  module.register_module("unused", std::make_shared<torch::nn::Module>());
  {
    const opscope::Session whole({.output = folder / "whole", .level = argv[2]});
    fork_while_torchs_lock_is_held();
    std::array<std::jthread, kThreads> threads;
    const std::shared_lock starting(g_acting);
    for (unsigned i = 0; i < kThreads; ++i) {
      threads.at(i) = std::jthread(act_at_random, std::cref(whole), folder / std::to_string(i),
                                   seed * kThreads + i, std::cref(module));
    }
  }
  std::cout << g_batches << '\n';
  return g_failed_children != 0 ? 1 : 0;
}
