// Seeded programs: some steps of a recording read as they do in the whole, on any number of
// threads.
#include <fmt/format.h>

#include <future>
#include <random>

#include "format/file_reader.h"
#include "io/thread_pool.h"
#include "model/module_tree.h"
#include "query/read.h"
#include "record/clock.h"
#include "scratch.h"

namespace opscope {
namespace {

/// Every event of some steps, under the names that a report would give.
struct EventLog : Observer {
  explicit EventLog(StepFilter wanted) : steps(wanted) {}

  void on_events(std::span<const Event> batch) override {
    for (const Event& event : batch) {
      if (steps.admits(event.step)) events.push_back(event);
    }
  }

  void end_process(const Process& process) override {
    const ModuleTree tree(process);
    const auto label = [&](ContextIndex context) {
      return context == kOutside ? "" : std::string(tree.label(tree.node_of(context)));
    };
    for (const Event& it : events) {
      lines.push_back(fmt::format("{} {} {} {} {} {} {} {} {} {}", static_cast<int>(it.kind), it.id,
                                  it.step, label(it.context), static_cast<int>(it.direction),
                                  activity_word(it.activity), it.start_ns, it.end_ns, it.self_ns,
                                  it.outermost));
    }
    lines.push_back(fmt::format("ends in step {}", process.last_step));
    for (const OpenThread& it : process.open_threads) {
      lines.push_back(fmt::format("in {} {}", label(it.context), fmt::join(it.calls, " ")));
    }
    lost = process.lost;
  }

  StepFilter steps;
  std::vector<Event> events;
  std::vector<std::string> lines;
  Losses lost;
};

struct Habits {
  int backward_delay = 0;  // In steps.
  bool backward_on_thread = false;
  bool outer_module = false;  // The loop runs inside one.
  bool outer_operator = false;
  bool long_scopes = false;
  bool launches = false;
};

thread_local uint64_t t_sequence = 0;

class SeekTest : public Scratch {
 protected:
  static constexpr int kSteps = 200;

  SeekTest() {
    static constexpr record::Engine kEngine = {[](format::Level) noexcept { return true; },
                                               []() noexcept { return uint64_t{1}; },
                                               []() noexcept { return t_sequence; },
                                               []() noexcept {},
                                               []() noexcept { return 1.0; },
                                               [](bool) noexcept {},
                                               nullptr,
                                               nullptr,
                                               nullptr,
                                               []() noexcept { return 1; },
                                               nullptr,
                                               nullptr};
    recorder.connect([](const record::EngineEvents*) { return &kEngine; });
  }

  record::ModuleId define(const char* type, record::ModuleId parent = {}, const char* name = "") {
    const record::ModuleDefinition it{recorder.new_module(), recorder.intern(type), parent,
                                      recorder.intern(name)};
    recorder.define_module(it);
    return it.id;
  }

  /// Leaves the session running, inside a module and an operator.
  record::SessionId run(const Habits& habits) {
    // A limit that is never reached, for the smaller chunks that come with it.
    const auto session = start({.keep_bytes = 1 << 20});
    record::DeviceWriter device(recorder.attach().sessions.front());
    const record::EngineEvents& engine = record::engine_events();
    // Which of two roots of one type is the first shows in step 0 alone.
    const std::array roots = {define("Net"), define("Net"), define("Trainer")};
    const std::array leaves = {define("A", roots[1], "a"), define("B", roots[1], "b")};
    const std::array<char, 5> keys = {};
    io::ThreadPool autograd(1);
    std::vector<std::pair<uint64_t, uint64_t>> graphs;
    if (habits.outer_module) record::begin_method(&keys[3], roots[2], "fit");
    if (habits.outer_operator) engine.begin_operator(&keys[4], {"loop", 4});
    record::begin_module(keys.data(), roots[0]);
    record::end_span(keys.data());
    for (int step = 0; step < kSteps; ++step) {
      if (habits.long_scopes && step % 25 == 0) record::end_scope(&graphs);
      if (habits.long_scopes && step % 25 == 0) record::begin_scope(&graphs, "epoch");
      const uint64_t first = t_sequence;
      record::begin_module(keys.data(), roots[1]);
      for (uint64_t calls = 20 + random() % 100; calls > 0; --calls) {
        record::begin_module(&keys[1], leaves.at(random() % 2));
        engine.begin_operator(&keys[2], {"mul", 3});
        ++t_sequence;
        if (habits.launches) launch(device);
        record::end_span(&keys[2]);
        record::end_span(&keys[1]);
      }
      record::end_span(keys.data());
      graphs.emplace_back(first, t_sequence);
      if (step >= habits.backward_delay) {
        const auto nodes = [&, graph = graphs[step - habits.backward_delay]] {
          for (uint64_t node = graph.second; node-- > graph.first;) {
            engine.begin_node(&keys[1], {"node", 4},
                              {1, node % 3 == 0 ? -1 : static_cast<int64_t>(node), nullptr,
                               step % 2 == 0 ? step : -1});
            record::end_span(&keys[1]);
          }
        };
        record::begin_phase(keys.data(), format::Phase::kBackward);
        habits.backward_on_thread ? autograd.submit(nodes).get() : nodes();
        record::end_span(keys.data());
      }
      recorder.end_step(session, 1);
    }
    record::begin_module(keys.data(), leaves[1]);
    engine.begin_operator(&keys[2], {"hangs", 5});
    return session;
  }

  void launch(record::DeviceWriter& device) {
    const uint64_t ticks = record::read_ticks(record::Clock::get().kind);
    const record::NameId name = recorder.intern("cudaLaunchKernel");
    device.write(ticks + random() % 5000, format::DeviceWorkRecord{name, 99, t_sequence, 0, 0, 7});
    device.write(ticks, format::RuntimeCallRecord{name, 5, t_sequence, gettid()});
  }

  /// `read` are the steps to ask for, and `kept` those to list.
  [[nodiscard]] EventLog log(StepFilter read, StepFilter kept, size_t threads = 1) const {
    EventLog observer(kept);
    query::read_file(file(), {read, threads}, observer);
    return observer;
  }

  /// Changes some bytes in the chunk that the loop's thread opened next after this step.
  void damage_after(uint64_t step) const {
    const format::FileReader reader(file());
    const auto chunk = std::ranges::find_if(reader.chunks(), [&](const format::ChunkEntry& it) {
      return it.header.os_thread == static_cast<uint64_t>(gettid()) &&
             format::StepState::unpack(it.header.step_state).step > step;
    });
    ASSERT_NE(chunk, reader.chunks().end());
    std::fstream bytes(file(), std::ios::binary | std::ios::in | std::ios::out);
    bytes.seekp(static_cast<std::streamoff>(chunk->offset + 200)).write("\xff\xff\xff\xff", 4);
  }

  record::Recorder& recorder = record::Recorder::get();
  std::mt19937_64 random{11};
};

TEST_F(SeekTest, SomeStepsAreThoseOfTheWholeInARunningAndAStoppedFile) {
  for (const Habits& habits :
       {Habits{}, Habits{.backward_delay = 30, .backward_on_thread = true},
        Habits{.backward_on_thread = true, .outer_module = true, .launches = true},
        Habits{.outer_operator = true}, Habits{.backward_delay = 5, .long_scopes = true}}) {
    const auto session = run(habits);
    for (const bool stops : {false, true}) {
      if (stops) stop(session);
      const uint64_t first = 120 + random() % 75;
      const StepFilter steps{first, first + 1 + random() % 12};
      std::vector<std::string> expected = log({}, steps).lines;
      std::vector<std::string> found = log(steps, {}, 1 + random() % 3).lines;
      // Only a report on a process that has not stopped says where it is, and without old scopes.
      for (auto* lines : {&expected, &found}) {
        if (stops || habits.long_scopes)
          std::erase_if(*lines, [](auto& it) { return it.starts_with("in "); });
      }
      ASSERT_GT(expected.size(), 100);
      ASSERT_EQ(found, expected) << "from step " << first;
    }
    std::filesystem::remove(file());
  }
}

TEST_F(SeekTest, ChunksBeforeAndAfterTheStepsAreNotRead) {
  stop(run({.backward_on_thread = true, .outer_module = true}));
  const std::vector<std::string> early = log({3, 5}, {}).lines;
  const std::vector<std::string> late = log({195, 198}, {}).lines;
  damage_after(60);
  EXPECT_EQ(log({}, {}).lost[Loss::kDamagedChunks], 1);
  EXPECT_EQ(log({3, 5}, {}).lost[Loss::kDamagedChunks], 0);
  EXPECT_EQ(log({195, 198}, {}).lost[Loss::kDamagedChunks], 0);
  EXPECT_EQ(log({3, 5}, {}).lines, early);
  EXPECT_EQ(log({195, 198}, {}).lines, late);
}

TEST_F(SeekTest, AnyNumberOfThreadsGivesTheSameEvents) {
  stop(run({.backward_on_thread = true, .long_scopes = true, .launches = true}));
  const std::vector<std::string> expected = log({}, {}).lines;
  ASSERT_GT(expected.size(), 20 * Batch::kEvents / 4);
  for (const size_t threads : {2, 3, 8}) ASSERT_EQ(log({}, {}, threads).lines, expected);
}

}  // namespace
}  // namespace opscope
