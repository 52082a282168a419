#include "record/machine_speed.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>

#include "record/clock.h"
#include "record/engine.h"

namespace opscope::record {
namespace {

constexpr size_t kFewestTimings = 8;
constexpr size_t kMostTimings = 256;
constexpr double kFirstPauseNs = 10e6;
constexpr double kLaterPauseNs = 100e6;  // Once there are kMostTimings.

// Independent sums fill the core, so that they slow down when another thread shares it, and not
// only with its frequency. They touch no memory, so the program's own code does not change their
// time. Recordings are compared by it: never change the loop.
[[gnu::noinline, gnu::aligned(64)]] uint64_t time_fixed_loop(int rounds) {
  std::array<uint64_t, 8> sums = {};
  const format::ClockKind clock = Clock::get().kind;
  const uint64_t start_counts = read_ticks(clock, 0);
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 8
    for (uint64_t& sum : sums) {
      sum += 3;
      asm volatile("" : "+r"(sum));  // Keeps any compiler from merging them.
    }
  }
  return read_ticks(clock, 0) - start_counts;
}

uint64_t time_page_fault_ps() {
  constexpr size_t kPages = 64;  // Enough to dwarf the two system calls.
  const auto page_bytes = static_cast<size_t>(getpagesize());
  const format::ClockKind clock = Clock::get().kind;
  const uint64_t start_counts = read_ticks(clock, 0);
  void* pages = mmap(nullptr, kPages * page_bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return 0;
  for (size_t i = 0; i < kPages; ++i) static_cast<volatile char*>(pages)[i * page_bytes] = 1;
  munmap(pages, kPages * page_bytes);
  const double ns = Clock::get().counts_to_ns(read_ticks(clock, 0) - start_counts);
  return static_cast<uint64_t>(ns * 1000 / kPages);
}

}  // namespace

uint64_t measure_page_fault_ps() {
  return std::min({time_page_fault_ps(), time_page_fault_ps(), time_page_fault_ps()});
}

void MachineSpeed::measure() {
  time_fixed_loop(256);  // Brings its code into the caches.
  const uint64_t counts = time_fixed_loop(4096);
  ++timings_;
  const uint64_t place = mix(timings_) % timings_;
  if (counts_.size() < kMostTimings) {
    counts_.push_back(counts);
  } else if (place < kMostTimings) {
    counts_[place] = counts;
  }
}

bool MachineSpeed::measure_if_due(uint64_t now_ticks) {
  if (now_ticks < due_ticks_) return false;
  const double pause_ns = timings_ < kMostTimings ? kFirstPauseNs : kLaterPauseNs;
  due_ticks_ = now_ticks + static_cast<uint64_t>(pause_ns * Clock::get().ticks_per_ns);
  measure();
  return timings_ >= kFewestTimings && std::has_single_bit(timings_);
}

uint64_t MachineSpeed::mean_ps() {
  while (counts_.size() < kFewestTimings) measure();
  const auto middle = counts_.begin() + std::ssize(counts_) / 2;
  std::ranges::nth_element(counts_, middle);
  // A step is slowed by a neighbour that is busy a third of the time, which a median would not
  // show. A timing far above the median was interrupted.
  uint64_t sum = 0;
  for (const uint64_t counts : counts_) sum += std::min(counts, *middle * 5 / 2);
  return static_cast<uint64_t>(Clock::get().counts_to_ns(sum) * 1000) / counts_.size();
}

}  // namespace opscope::record
