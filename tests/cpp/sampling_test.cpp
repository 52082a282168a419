// The sample stream and the sampler's threads, with made-up stacks in place of an interpreter's.
#include <random>

#include "record/clock.h"
#include "sampling/sampler.h"
#include "scratch.h"

namespace opscope {
namespace {

using sampling::Function;
using sampling::Sample;
using sampling::ThreadSample;

class Sampling : public Scratch {
 protected:
  static format::ClockPair now() { return record::Clock::get().read_pair(); }

  template <class Value>
  static Value cell(const views::Report& report, const views::Row& row, std::string_view key) {
    return std::get<Value>(row.cells[report.table.column_index(key)].base());
  }

  /// By thread and function, with those that the function calls.
  static std::map<std::string, int64_t> sample_counts(const views::Report& python) {
    std::map<std::string, int64_t> counts;
    for (const views::Row& row : python.table.rows) {
      counts[cell<std::string>(python, row, "thread") +
             cell<std::string>(python, row, "function")] += cell<int64_t>(python, row, "samples");
    }
    return counts;
  }

  const std::array<Function, 4> functions = {
      {{"a", "/t.py", 1}, {"b", "/t.py", 5}, {"c", "/u.py", 1}, {"d", "/u.py", 9}}};
};

TEST_F(Sampling, RandomChangesReadBackSampleForSample) {
  std::mt19937 random(3);
  const auto session = start();
  std::map<std::string, int64_t> expected;
  {
    sampling::SampleWriter writer(only_session());
    std::vector<ThreadSample> threads(30);
    format::ClockPair last = now();
    for (uint32_t round = 0, started = 0; round < 20'000; ++round) {
      Sample sample{last, {}};
      if (random() % 500 == 0) sample.since = now();  // As after steps that were not recorded.
      last = sample.time = now();
      if (random() % 3 == 0) {
        const uint32_t slot = 1 + random() % (threads.size() - 1);
        ThreadSample& thread = threads[slot];
        if (thread.frames.empty()) {
          thread = {slot, 5'000'000 + ++started,
                    std::string(1, static_cast<char>('A' + random() % 26))};
        }
        thread.frames.clear();
        for (const Function& function : functions) {
          if (random() % 2 == 0)
            thread.frames.push_back({&function, static_cast<uint32_t>(random() % 3)});
        }
        thread.status = static_cast<format::ThreadStatus>(random() % 3);
        sample.changed = {thread};
      }
      writer.write(sample, threads);
      for (const ThreadSample& thread : threads) {
        for (const sampling::Frame& frame : thread.frames)
          ++expected[thread.name + frame.function->name];
      }
    }
    writer.write_idle_samples();
  }
  stop(session);
  const views::Report python = report("python");
  EXPECT_EQ(sample_counts(python), expected);
  EXPECT_TRUE(python.lost.empty());
}

TEST_F(Sampling, SomeStepsOfALongFileHaveTheirOwnSamples) {
  const auto session = start();
  {
    sampling::SampleWriter writer(only_session());
    std::vector<ThreadSample> threads(2);
    format::ClockPair last = now();
    for (size_t step = 0; step < 20'000; ++step) {
      for (int i = 0; i < 20; ++i) run_operator("add");
      threads[1] = {1,
                    static_cast<uint32_t>(getpid()),
                    "",
                    format::ThreadStatus::kRunning,
                    {{&functions.at(step % 4)}}};
      const Sample sample{last, now(), 0, 1, {threads[1]}};
      writer.write(sample, threads);
      last = sample.time;
      record::Recorder::get().end_step(session, 0);
    }
  }
  stop(session);
  const auto python =
      query::make_report({&folder, 1}, {.view = "python", .steps = {19'001, 19'003}});
  EXPECT_EQ(sample_counts(python),
            (std::map<std::string, int64_t>{{"MainThreadb", 1}, {"MainThreadc", 1}}));
}

TEST_F(Sampling, TheLowestQuotaOfEitherVersionOfCgroupsIsFound) {
  const auto write = [this](const std::string& name, const std::string& text) {
    std::filesystem::create_directories((folder / name).parent_path());
    std::ofstream(folder / name) << text;
  };
  const auto throttle = [&](const std::string& list, const std::string& statistics,
                            const std::string& line) {
    write("list", list);
    write(statistics, "nr_throttled 1\n");
    sampling::CpuUsageReader reader({folder / "list", folder});
    reader.read(1);
    write(statistics, "nr_throttled 2\n" + line);
    const format::CpuUsageRecord usage = reader.read(2).value_or(format::CpuUsageRecord());
    return std::pair<uint64_t, uint64_t>(usage.quota_millicores, usage.throttled_ns);
  };
  write("pod/cpu.max", "150000 100000\n");
  write("pod/job/cpu.max", "max 100000\n");
  write("cpu.max", "800000 100000\n");
  EXPECT_EQ(throttle("0::/pod/job\n", "pod/cpu.stat", "throttled_usec 7\n"),
            std::pair(1500UL, 7000UL));
  // In a container, the path is the host's.
  write("cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(throttle("3:cpuset:/\n2:cpu,cpuacct:/docker/1\n", "cpu,cpuacct/cpu.stat",
                     "throttled_time 9\n"),
            std::pair(500UL, 9UL));
}

TEST_F(Sampling, TheKernelsKillsAreThoseOfTheInnermostCgroupOfEitherVersion) {
  const auto kills = [this](const std::string& list, const std::string& name, const char* text) {
    std::filesystem::create_directories((folder / name).parent_path());
    std::ofstream(folder / name) << text;
    std::ofstream(folder / "list") << list;
    return sampling::read_oom_kills({folder / "list", folder});
  };
  EXPECT_EQ(kills("0::/pod/job\n", "pod/memory.events", "oom 9\noom_kill 7\noom_group_kill 1\n"),
            7);
  EXPECT_EQ(kills("0::/pod/job\n", "pod/job/memory.events", "oom 9\noom_kill 2\n"), 2);
  EXPECT_EQ(kills("4:memory:/docker/1\n0::/\n", "memory/memory.oom_control",
                  "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n"),
            3);
}

TEST_F(Sampling, AJobThatIsThrottledBlamesItsQuota) {
  const auto session = start();
  {
    sampling::SampleWriter writer(only_session());
    const format::ClockPair first = now();
    std::this_thread::sleep_for(std::chrono::milliseconds(150));
    constexpr uint64_t kHourNs = 3'600'000'000'000;  // Longer than any stall of this test.
    writer.write({.since = first,
                  .time = now(),
                  .usage = format::CpuUsageRecord{kHourNs, 1, 0, 0, kHourNs, 8, 1500}},
                 {});
  }
  stop(session);
  const views::Report summary = report("summary");
  ASSERT_EQ(summary.table.rows.size(), 1);
  EXPECT_EQ(cell<std::string>(summary, summary.table.rows[0], "subject"), "quota");
  EXPECT_NE(summary.table.rows[0].label.find("quota of 1.5 cores"), std::string::npos);
}

class CountingSource : public sampling::ThreadSource {
 public:
  CountingSource(const Function& function, std::atomic<int64_t>& count)
      : function_(function), count_(count) {}

  void read(Sample& sample) override {
    const auto line = static_cast<uint32_t>(++count_);
    sample.changed = {{1, 5'000'000, "T", format::ThreadStatus::kRunning, {{&function_, line}}}};
  }

 private:
  const Function& function_;
  std::atomic<int64_t>& count_;
};

TEST_F(Sampling, NoSampleIsLostWhileThreadsAndOtherSessionsComeAndGo) {
  const auto session = start({.python_rate = 5000, .python_rate_adapts = false});
  const std::filesystem::path trace = file();
  std::atomic<int64_t> count = 0;
  {
    sampling::Sampler sampler(std::make_unique<CountingSource>(functions[0], count));
    for (int round = 0; round < 30; ++round) {
      const auto other = start();
      sampler.flush();
      sampler.start_threads();
      for (const int64_t before = count; count < before + 20;) std::this_thread::yield();
      run_operator("add");
      stop(other);
      if (round % 3 == 2) sampler.stop_threads();
    }
    sampler.flush();
  }
  stop(session);
  EXPECT_EQ(sample_counts(query::make_report({&trace, 1}, {.view = "python"}))["Ta"], count);
}

constexpr int64_t kWorkNs = 30'000'000;

/// Its first reading takes that much CPU time.
class WorkingSource : public sampling::ThreadSource {
 public:
  void read(Sample& /*sample*/) override {
    while (record::read_clock_ns(CLOCK_THREAD_CPUTIME_ID) < kWorkNs) {
    }
  }
};

TEST_F(Sampling, TheSamplersCpuTimeIsChargedToTheSessionOnce) {
  const auto session = start({.python_rate = 10});
  record::CostMeter& costs = only_session()->costs();
  const int64_t before_ns = record::read_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
  int64_t charged_ns = 0;
  {
    sampling::Sampler sampler(std::make_unique<WorkingSource>());
    sampler.start_threads();
    // The deadline only ends a test that fails.
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
    for (int later = 0; later < 3 && std::chrono::steady_clock::now() < deadline; usleep(20'000)) {
      const int64_t more_ns = costs.take_sampler_ns();
      if (more_ns > 0 && charged_ns >= kWorkNs) ++later;
      charged_ns += more_ns;
    }
  }
  EXPECT_GE(charged_ns, kWorkNs);
  EXPECT_LE(charged_ns, record::read_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - before_ns);
  stop(session);
}

}  // namespace
}  // namespace opscope
