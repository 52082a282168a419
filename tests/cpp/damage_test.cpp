// Seeded properties of the reader on cut, damaged and forged files.
#include <cstring>
#include <iterator>
#include <random>

#include "format/checksum.h"
#include "format/file_reader.h"
#include "io/read_error.h"
#include "record/clock.h"
#include "render/json.h"
#include "render/text.h"
#include "sampling/sample_writer.h"
#include "scratch.h"

namespace opscope {
namespace {

constexpr int64_t kCalls = 3000;

class DamageTest : public Scratch {
 protected:
  void SetUp() override {
    record::Recorder& recorder = record::Recorder::get();
    // A limit that is never reached, for the smaller chunks that come with it.
    const auto session =
        start({.level = format::Level::kShapes, .memory = true, .keep_bytes = 600 << 10});
    auto device = std::make_unique<record::DeviceWriter>(recorder.attach().sessions.front());
    auto samples = std::make_unique<sampling::SampleWriter>(recorder.attach().sessions.front());
    const record::ModuleDefinition root{recorder.new_module(), recorder.intern("Net")};
    const record::ModuleDefinition leaf{recorder.new_module(), recorder.intern("Leaf"), root.id,
                                        recorder.intern("leaf")};
    recorder.define_module(root);
    recorder.define_module(leaf);
    for (int i = 0; i < kCalls; ++i) {
      record::begin_module(&root, root.id);
      record::begin_module(&leaf, leaf.id);
      run_operator("add");
      if (i % 20 == 0) record_the_rarer_kinds(*device, i);
      if (i % 10 == 5) run_region(root.id, leaf.id, i);
      if (i % 10 == 0) record_sample(*samples, i);
      record::end_span(&leaf);
      record::end_span(&root);
      record::begin_scope(&i, "scope");
      record::engine_events().begin_node(&root, {"node", 4}, {1, i, nullptr, 1});
      if (i % 10 == 5) record::enter_call_site({4, {{"", "", "", {{1, 1}}}}}, 1);
      record::end_span(&root);
      record::end_scope(&i);
      if (i % 100 == 99) recorder.end_step(session, 1);
    }
    device.reset();
    samples.reset();
    stop(session);
    std::ifstream in(file(), std::ios::binary);
    whole.assign(std::istreambuf_iterator<char>(in), {});
  }

  void record_sample(sampling::SampleWriter& writer, uint32_t round) {
    const std::vector<sampling::ThreadSample> threads = {
        {1,
         static_cast<uint32_t>(getpid()),
         "",
         static_cast<format::ThreadStatus>(round % 3),
         {{functions.data(), round % 7}, {&functions.at(1), 2}, {&functions.at(2), 3}}},
        {2, 5'000'000, "loader", format::ThreadStatus::kRunning, {{&functions.at(2), round % 4}}}};
    const format::ClockPair now = record::Clock::get().read_pair();
    const format::ClockPair since = std::exchange(last_sample, now);
    writer.write({since, now, 2, 1, threads, format::CpuUsageRecord{9, 5, 4, 4, 0, 2, 0}}, threads);
  }

  static void run_region(record::ModuleId root, record::ModuleId leaf, int round) {
    const record::Region region{
        1, leaf, true, "", "a.py:1\nprint", {{0, root, {8}}, {1, leaf, {}}}};
    const record::CallSites graph{
        2, {{"a.py:2", "cpp_fused_0", "aten::sin", {{1, 1}, {2, 3}}}, {"", "", "", {{2, 1}}}}};
    record::note_compiled_call(true);
    record::begin_region(&region, region);
    for (const uint64_t site : {1, 2, 0}) {
      record::enter_call_site(graph, site);
      record::note_graph_node(round + site, site == 0 ? round + 1 : 0);
    }
    record::end_span(&region);
    record::note_compiled_call(false);
  }

  static void record_the_rarer_kinds(record::DeviceWriter& device, int round) {
    const record::EngineEvents& engine = record::engine_events();
    const record::NameId name = record::Recorder::get().intern("cudaStreamSynchronize");
    // Two float32 matrices, then the list [1, 0.5].
    const auto arguments = [](const void* /*key*/, char* out) {
      const std::string_view bytes = "\7\6\2\3\4\7\6\2\4\5\10\2\2\3\2\4\277\300\3";
      return bytes.copy(out, bytes.size());
    };
    engine.begin_described_operator(&round, {nullptr, {"aten::mm", 8}, nullptr, 1, arguments});
    const uint64_t ticks = record::read_ticks(record::Clock::get().kind);
    device.write(ticks + 9, format::DeviceWorkRecord{name, 999, round + 1, 0, 0, 7});
    device.write(ticks, format::RuntimeCallRecord{name, 5, round + 1, gettid()});
    engine.allocated(&device, 64, -1, false);
    record::end_span(&round);
    record::begin_compile_phase(&round, "dynamo");
    record::note_compilation(format::Note::kReason, "tensor 'x' size mismatch at index 1");
    record::end_span(&round);
    engine.freed(&device, -1);
  }

  void store(const std::string& bytes) const {
    const std::filesystem::path path = file();
    std::filesystem::remove(path);
    std::ofstream(path, std::ios::binary) << bytes;
  }

  const std::array<sampling::Function, 3> functions = {
      {{"<module>", "/a.py", 1},
       {"_call_impl", "/torch/nn/modules/module.py", 1, true},
       {"f", "/a.py", 3}}};
  format::ClockPair last_sample = record::Clock::get().read_pair();
  std::string whole;
  std::mt19937_64 random{7};
};

TEST_F(DamageTest, ACutFileGivesAPrefixAndSaysSo) {
  int64_t before = 0;
  for (size_t size = sizeof(format::FileHeader); size < whole.size(); size += 1 + random() % 700) {
    store(whole.substr(0, size));
    const views::Report ops = report();
    const int64_t added = calls(ops)["add"];
    ASSERT_GE(added, before) << size;
    ASSERT_LE(added, kCalls) << size;
    ASSERT_EQ(ops.lost.at("missing_bytes"), whole.size() - size);
    before = added;
  }
  EXPECT_GT(before, kCalls - 50);
}

TEST_F(DamageTest, AFileCutInsideItsHeaderIsRefused) {
  for (size_t size = 0; size < sizeof(format::FileHeader); ++size) {
    store(whole.substr(0, size));
    EXPECT_THROW(static_cast<void>(report()), io::ReadError) << size;
  }
}

TEST_F(DamageTest, AChangedByteIsHarmlessOrCountedAndNeverASilentlyWrongNumber) {
  const std::string expected = render::to_json(report());
  int counted = 0;
  for (int round = 0; round < 400; ++round) {
    std::string bytes = whole;
    // Half of the rounds aim at where a header may be.
    size_t at = random() % whole.size();
    if (round % 2 == 0)
      at = at / format::kBlockBytes * format::kBlockBytes + random() % sizeof(format::FileHeader);
    if (at < sizeof(format::StartInfo)) continue;
    bytes[at] = static_cast<char>(bytes[at] ^ (1 + random() % 255));
    store(bytes);
    const views::Report ops = report();
    ASSERT_TRUE(render::to_json(ops) == expected || !ops.lost.empty()) << at;
    ASSERT_LE(calls(ops)["add"], kCalls);
    counted += ops.lost.empty() ? 0 : 1;
  }
  EXPECT_GT(counted, 200);
}

TEST_F(DamageTest, ADamagedChunkCostsThatChunkAlone) {
  const format::FileReader reader(file());
  const format::ChunkEntry second = *std::find_if(
      reader.chunks().begin(), reader.chunks().end(),
      [](auto& chunk) { return chunk.header.os_thread != 0 && chunk.header.index == 1; });
  std::string bytes = whole;
  bytes[second.offset + 1000] ^= 1;
  store(bytes);
  const views::Report ops = report();
  EXPECT_EQ(ops.lost.at("damaged_chunks"), 1);
  EXPECT_LT(calls(ops)["add"], kCalls);
  EXPECT_GT(calls(ops)["add"], kCalls * 3 / 4);
}

// Checksums would stop nearly every mutation at the door, so this one repairs them. The sanitizer
// builds are what make it sharp; OPSCOPE_FUZZ_ROUNDS makes it long.
TEST_F(DamageTest, ForgedRecordsNeverBreakAView) {
  const format::FileReader reader(file());
  const char* rounds = std::getenv("OPSCOPE_FUZZ_ROUNDS");  // NOLINT(concurrency-mt-unsafe)
  for (int round = rounds != nullptr ? std::stoi(rounds) : 150; round > 0; --round) {
    std::string bytes = whole;
    for (const format::ChunkEntry& chunk : reader.chunks()) {
      format::ChunkHeader header = chunk.header;
      char* body = bytes.data() + chunk.offset + sizeof header;
      const size_t size = header.used_bytes - sizeof header;
      for (uint64_t changes = random() % 12; changes > 0; --changes) {
        body[random() % size] = static_cast<char>(random() >> (random() % 2 == 0 ? 56U : 62U));
      }
      if (random() % 8 == 0) header.opened.ticks = random() >> (random() % 64);
      if (random() % 8 == 0) header.index = random() % 4;
      if (random() % 16 == 0) header.dropped_until_ticks = random() >> (random() % 64);
      header.checksum = format::header_checksum(header);
      header.body_checksum = format::checksum(body, size);
      std::memcpy(bytes.data() + chunk.offset, &header, sizeof header);
    }
    store(bytes);
    const views::Report summary = report("summary");
    ASSERT_GE(summary.wall_ns, 0);
    ASSERT_EQ(render::to_text(summary, {80, false}).find('\x1b'), std::string::npos);
    const std::vector<std::string> views = query::view_names();
    ASSERT_FALSE(render::to_json(report(views[round % views.size()])).empty());
  }
}

}  // namespace
}  // namespace opscope
