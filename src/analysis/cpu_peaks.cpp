// Measures what this machine's cores and memory can do.
#include <sched.h>
#include <unistd.h>

#include <barrier>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <thread>

#include "analysis/peaks.h"
#include "analysis/statistics.h"
#include "machine/cache.h"

namespace opscope::analysis {
namespace {

constexpr int kMultiplyAddRounds = 200'000;
constexpr size_t kAccumulators = 12;  // Enough to hide the latency, and they fit the registers.

using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));

#if defined(__x86_64__)
[[gnu::target("avx512f")]] inline void fused_multiply_add(Floats16& sum, const Floats16& factor) {
  asm volatile("vfmadd213ps %1, %1, %0" : "+v"(sum) : "v"(factor));
}
[[gnu::target("avx2,fma")]] inline void fused_multiply_add(Floats8& sum, const Floats8& factor) {
  asm volatile("vfmadd213ps %1, %1, %0" : "+v"(sum) : "v"(factor));
}
#elif defined(__aarch64__)
inline void fused_multiply_add(Floats4& sum, const Floats4& factor) {
  asm volatile("fmla %0.4s, %1.4s, %1.4s" : "+w"(sum) : "w"(factor));
}
#endif

/// Returns the FLOPs that it has done.
template <class Vector>
[[gnu::always_inline]] inline double multiply_and_add() {
  const Vector factor = Vector{} + 0.5F;
  Vector sums[kAccumulators] = {};  // NOLINT(*-avoid-c-arrays)
  for (int round = 0; round < kMultiplyAddRounds; ++round) {
#pragma GCC unroll 12
    for (Vector& sum : sums) fused_multiply_add(sum, factor);
  }
  return 2.0 * kMultiplyAddRounds * kAccumulators * sizeof(Vector) / sizeof(float);
}

#if defined(__x86_64__)
[[gnu::target("avx512f"), gnu::flatten]] double multiply_and_add_512() {
  return multiply_and_add<Floats16>();
}
[[gnu::target("avx2,fma"), gnu::flatten]] double multiply_and_add_256() {
  return multiply_and_add<Floats8>();
}
double widest_multiply_and_add() {
  if (__builtin_cpu_supports("avx512f")) return multiply_and_add_512();
  return __builtin_cpu_supports("fma") ? multiply_and_add_256() : 0;
}
#elif defined(__aarch64__)
double widest_multiply_and_add() { return multiply_and_add<Floats4>(); }
#else
double widest_multiply_and_add() { return 0; }
#endif

/// The best rate of several rounds, in each of which all the threads work at once. `make_work`
/// gives a thread a function that returns the amount which it has done.
double best_rate(size_t threads, int rounds, auto make_work) {
  using Clock = std::chrono::system_clock;
  std::vector<double> amounts(threads);
  Clock::time_point start = Clock::now();
  double best = 0;
  std::barrier round_ends(static_cast<ptrdiff_t>(threads), [&]() noexcept {
    const Clock::time_point now = Clock::now();
    const std::chrono::duration<double> seconds = now - std::exchange(start, now);
    best = std::max(best,
                    ratio(std::accumulate(amounts.begin(), amounts.end(), 0.0), seconds.count()));
  });
  std::vector<decltype(make_work())> work;
  work.reserve(threads);
  for (size_t i = 0; i < threads; ++i) work.push_back(make_work());
  std::vector<std::jthread> running;
  running.reserve(threads);
  for (size_t i = 0; i < threads; ++i) {
    running.emplace_back([&, i] {
      for (int round = 0; round < rounds; ++round) {
        amounts[i] = work[i]();
        round_ends.arrive_and_wait();
      }
    });
  }
  running.clear();
  return best;
}

/// Zero threads stand for one on each core.
double cached_rate(const std::string& what, uint64_t threads, double (*measure)(size_t threads)) {
  cpu_set_t cores;
  const uint64_t most = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
  threads = threads == 0 ? most : std::min(threads, most);
  const std::filesystem::path file =
      machine::cache_folder() /
      machine::name_for_this_processor("peak-" + what + "-" + std::to_string(threads));
  uint64_t rate = 0;
  std::string unit;  // A file that another process is still writing lacks it.
  if (std::ifstream(file) >> rate >> unit && unit == what) return static_cast<double>(rate);
  rate = static_cast<uint64_t>(measure(threads));
  std::error_code ignored;
  std::filesystem::create_directories(file.parent_path(), ignored);
  std::ofstream(file) << rate << ' ' << what << '\n';
  return static_cast<double>(rate);
}

}  // namespace

double cpu_float32_flops_per_s(uint64_t threads) {
  return cached_rate("flops", threads, [](size_t count) {
    return best_rate(count, 100, [] { return widest_multiply_and_add; });
  });
}

double cpu_bytes_per_s(uint64_t threads) {
  return cached_rate("bytes", threads, [](size_t count) {
    // Well beyond the last cache.
    const auto bytes = static_cast<size_t>(std::clamp<int64_t>(
        4 * sysconf(_SC_LEVEL3_CACHE_SIZE), int64_t{128} << 20U, int64_t{512} << 20U));
    // In place, as a copy to other memory would read that as well.
    return best_rate(count, 12, [&] {
      return [buffer = std::vector<char>(bytes / count, 1)]() mutable {
        constexpr size_t kShift = 256;
        std::memmove(buffer.data(), buffer.data() + kShift, buffer.size() - kShift);
        return 2.0 * static_cast<double>(buffer.size() - kShift);
      };
    });
  });
}

}  // namespace opscope::analysis
