// The importer's parts, against independent answers and under seeded damage.
#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <random>

#include "analysis/kernel_names.h"
#include "attribution/attributing_sink.h"
#include "export/chrome.h"
#include "import/kineto/importer.h"
#include "import/kineto/numbers.h"
#include "import/kineto/scanner.h"
#include "io/json.h"
#include "io/read_error.h"
#include "query/chrome_export.h"
#include "query/read.h"
#include "render/json.h"
#include "scratch.h"

namespace opscope::kineto {
namespace {

size_t import_rounds(size_t usual) {
  const char* asked = std::getenv("OPSCOPE_FUZZ_ROUNDS");  // NOLINT(concurrency-mt-unsafe)
  return asked != nullptr ? std::stoul(asked) : usual;
}

/// Every kind of event that the importer knows, in `steps` steps.
std::string sample_trace(int steps) {
  std::string text = R"({"schemaVersion": 1, "distributedInfo": {"rank": 1}, "traceEvents": [)";
  for (int step = 0; step < steps; ++step) {
    const auto span = [&](auto category, auto name, int tid, int start, int us, auto args) {
      text += fmt::format(
          "\n"
          R"({{"ph": "X", "cat": "{}", "name": "{}", "pid": 7, "tid": {}, "ts": {}.125, )"
          R"("dur": {}, "args": {{{}}}}},)",
          category, name, tid, 1000 * step + start, us, fmt::format(fmt::runtime(args), step + 1));
    };
    span("user_annotation", fmt::format("ProfilerStep#{}", step), 7, 0, 990, "");
    span("user_annotation", "enumerate(DataLoader)#_It.__next__", 7, 1, 50, "");
    span("python_function", "train.py(3): caf\\u00e9", 7, 90, 300, "");
    span("python_function", "nn.Module: Net_0", 7, 100, 200, "");
    span("python_function", "nn.Module: Linear_0", 7, 110, 100, "");
    span(
        "cpu_op", "aten::mm", 7, 120, 50,
        R"("Sequence number": {}, "Input Dims": [[2, 3], [3, 4]], "Input type": ["float", "int"])");
    span("cuda_runtime", "cudaLaunchKernel", 7, 130, 5, R"("correlation": {})");
    span("kernel", "void a::nccl<int>(int)", 3, 140, 70, R"("device": 0, "correlation": {})");
    span("gpu_memcpy", "Memcpy", 3, 300, 9, R"("bytes": 64, "list": [{{"id": 1}}, {{"id": 2}}])");
    span("cpu_op", "autograd::engine::evaluate_function: MmBackward0", 8, 400, 90,
         R"("Sequence number": {}, "Fwd thread id": 1)");
    span("user_annotation", "gloo:all_reduce", 9, 500, 90, "");
    span("user_annotation", "Optimizer.step#SGD.step", 7, 600, 90, "");
    text += fmt::format(
        "\n"
        R"({{"ph": "i", "name": "[memory]", "pid": 7, "tid": 7, "ts": {0}125, "args": )"
        R"({{"Bytes": 8, "Addr": {0}, "Total Allocated": 99, "Device Type": 0}}}},)"
        "\n"
        R"({{"ph": "B", "name": "pair", "pid": 7, "tid": "x", "ts": {0}700}},)"
        R"({{"ph": "E", "pid": 7, "tid": "x", "ts": {0}800}},)",
        step + 1);
  }
  text.back() = ']';
  return text + R"(, "traceName": "a.json", "baseTimeNanoseconds": 1700000000000000000})";
}

void mutate_json(std::string& text, std::mt19937_64& random) {
  constexpr std::array<std::string_view, 20> kPieces = {
      "\"", "\\", "{", "}",    "[",        "]",       ",",    ":", "\n",          "-",
      "e9", ".",  "0", "\xff", "\xc3\xa9", "\\ud83d", "null", " ", "99999999999", {"\0\0", 2}};
  const size_t at = random() % (text.size() + 1);
  switch (random() % 6) {
    case 0:
      text.erase(at, 1 + random() % (random() % 4 == 0 ? 200 : 2));
      break;
    case 1:
      text.insert(at, text.substr(random() % (text.size() + 1), random() % 300));
      break;
    case 2:
      if (const size_t digit = text.find_first_of("0123456789", at); digit != std::string::npos) {
        text[digit] = static_cast<char>('0' + random() % 10);
      }
      break;
    default:
      text.insert(at, kPieces.at(random() % kPieces.size()));
  }
}

struct ImportDigest : EventHandler<ImportDigest> {
  void on_span(const Event& span) {
    text += fmt::format("{} {} {} {}\n", span.id, span.start_ns, span.end_ns, span.context);
  }
  void on_work(const Event& work) {
    text += fmt::format("{} {}\n", work.start_ns, work.has_launch);
  }
  void end_process(const Process& process) override {
    text += fmt::format("{} {} {}\n", fmt::join(process.names, ","), process.unix_offset_ns,
                        fmt::join(process.notices, "\n"));
  }

  std::string text;
};

class Import : public Scratch {
 protected:
  std::filesystem::path write(const std::string& text, const std::string& name = "trace.json") {
    std::ofstream(folder / name, std::ios::binary) << text;
    return folder / name;
  }

  static std::string digest(const std::filesystem::path& file, size_t block_bytes, size_t threads) {
    ImportDigest observer;
    attribution::AttributingSink sink({}, observer);
    read_json(file, sink, {.block_bytes = block_bytes, .threads = threads});
    return observer.text;
  }

  static std::string rows(const std::filesystem::path& file, const std::string& view) {
    views::Report only_table;
    only_table.table = query::make_report({&file, 1}, {.view = view}).table;
    return render::to_json(only_table);
  }

  std::filesystem::path exported(const std::filesystem::path& file) {
    io::OutputFile out(folder / "export.json", true);
    query::write_chrome_json({&file, 1}, {}, out);
    out.commit();
    return folder / "export.json";
  }

  /// Exported as a recording would be.
  std::filesystem::path with_payloads(const std::filesystem::path& file) {
    const std::vector<exporter::ChromeProcess> processes(1);
    io::OutputFile out(folder / "payloads.json");
    exporter::ChromeWriter writer(out, processes);
    query::read_file(file, {}, writer);
    writer.finish();
    out.commit();
    return folder / "payloads.json";
  }

  /// False if it is refused.
  static bool survives_every_view(const std::filesystem::path& file) {
    try {
      for (const std::string& view : query::view_names()) rows(file, view);
      return true;
    } catch (const io::ReadError&) {
      return false;
    }
  }

  const std::filesystem::path data = std::filesystem::path(__FILE__).parent_path() / "../data";
};

TEST(ImportedTimes, AreExactHoweverTheyAreSpelled) {
  const auto ns = [](const std::string& text) { return nanoseconds_of(json::Padded(text).text()); };
  std::mt19937_64 random(1);
  for (int round = 0; round < 5000; ++round) {
    const auto time = static_cast<int64_t>(random() >> (2 + random() % 62));
    const std::string plain = fmt::format("{}.{:03}", time / 1000, time % 1000);
    for (const std::string& text : {plain, plain + "49", '"' + plain + '"', plain + "E+0",
                                    fmt::format("{}e-3", time), fmt::format("0.{:019}e16", time)}) {
      ASSERT_EQ(ns(text), time) << text;
    }
    ASSERT_EQ(ns(plain + "5"), time + 1);
    ASSERT_EQ(ns("-" + plain), -time);
  }
  EXPECT_EQ(ns("12.5"), 12500);
  for (const char* text : {"1e400", "null", "\"\"", "\"N/A\"", "\"1e\"", "\"-\"", "[1]"}) {
    EXPECT_EQ(ns(text), kNoNumber) << text;
  }
}

TEST(ImportScanner, AcceptsWhatAnotherParserAccepts) {
  const std::string event =
      R"({"ph": "X", "name": "a\"\u00e9 é", "ts": -1.5e3, "dur": 0, "args": {"a": [[1, 2], [], )"
      R"({"b": null}], "a key that is longer than the longest gap remembered": true, "c": 10.25}})";
  std::mt19937_64 random(2);
  EventScanner scanner;
  size_t accepted = 0;
  const size_t rounds = import_rounds(500) * 20;
  for (size_t round = 0; round < rounds; ++round) {
    std::string text = event;
    for (size_t count = 1 + random() % 2; count > 0; --count) mutate_json(text, random);
    if (!text.starts_with('{')) continue;
    const json::Padded padded(text);
    const char* end = scanner.scan(padded.text().data());
    const bool is_valid = end != nullptr && json::skip_space(end) == padded.text().end();
    try {
      // The other stops at a zero byte, as if at the end.
      const auto parsed = nlohmann::json::parse(text.find('\0') == text.npos ? text : "");
      ASSERT_TRUE(is_valid) << text;
      if (parsed.contains("name") && parsed["name"].is_string()) {
        ASSERT_EQ(json::to_text(scanner[JsonKey::kName]), parsed["name"]) << text;
      }
      ++accepted;
    } catch (const nlohmann::json::parse_error&) {
      // It also refuses half a surrogate pair, which JSON's grammar allows.
      ASSERT_TRUE(!is_valid || text.find("\\ud") != text.npos) << text;
    } catch (const nlohmann::json::out_of_range&) {
      continue;
    }
  }
  EXPECT_GT(accepted, rounds / 10);
}

TEST_F(Import, NeitherBlocksNorThreadsChangeAnything) {
  std::mt19937_64 random(3);
  for (size_t round = 0; round < import_rounds(80); ++round) {
    std::string text = sample_trace(40);
    std::string events = text.substr(100, text.size() - 400);
    for (size_t count = round % 8; count > 0; --count) mutate_json(events, random);
    const auto file = write(text.replace(100, text.size() - 400, events));
    const size_t block_bytes = 300 + random() % 3000;
    ASSERT_EQ(digest(file, block_bytes, 1 + round % 4), digest(file, 1U << 20U, 1))
        << round << " " << block_bytes;
  }
}

TEST_F(Import, OneDamagedByteCostsAtMostItsEventAndTheNext) {
  const std::string whole = sample_trace(3);
  std::mt19937_64 random(4);
  for (size_t round = 0; round < import_rounds(250); ++round) {
    std::string text = whole;
    const size_t at = 80 + random() % (text.size() - 80);
    text[at] = "\"\\{}[],:\x01\xff"[random() % 10];
    write(text);
    const views::Report ops = report();
    int64_t count = 0;
    for (const auto& entry : calls(ops)) count += entry.second;
    ASSERT_GE(count, 3 * 6 - 2) << text;
    ASSERT_TRUE(!ops.warnings.empty() || nlohmann::json::accept(text)) << text;
  }
}

TEST_F(Import, ACutKeepsEveryWholeEventAndSaysSo) {
  const std::string whole = sample_trace(1);
  const size_t product_end = whole.find("}},", whole.find("aten::mm")) + 2;
  for (size_t size = whole.find('[') + 1; size < whole.size();
       size += size + 40 < product_end || size > product_end + 40 ? 7 : 1) {
    write(whole.substr(0, size));
    const views::Report ops = report();
    ASSERT_EQ(calls(ops)["aten::mm"], size >= product_end ? 1 : 0) << size;
    ASSERT_TRUE(ops.lost.contains("cut_files")) << size;
  }
}

TEST_F(Import, ForgedTracesHarmNoViewAndExportAsValidJson) {
  std::mt19937_64 random(5);
  size_t opened = 0;
  for (size_t round = 0; round < import_rounds(60); ++round) {
    std::string text = sample_trace(2);
    for (size_t count = 1 + random() % 30; count > 0; --count) mutate_json(text, random);
    const auto file = write(text);
    if (!survives_every_view(file)) continue;
    ++opened;
    const auto copy = exported(file);
    std::ifstream in(copy);
    const json::Padded padded(std::string(std::istreambuf_iterator<char>(in), {}));
    bool is_huge = false;
    ASSERT_EQ(json::skip_value(padded.text().data(), 0, is_huge), padded.text().end() - 1) << text;
    ASSERT_EQ(rows(copy, "ops"), rows(file, "ops")) << text;
  }
  EXPECT_GT(opened, import_rounds(60) / 2);
}

TEST_F(Import, TheFirstExportFormatStillReads) {
  const auto recording = data / "format-1.opscope";
  // It does not say where the recorder's cost fell.
  const auto measured = [](const std::filesystem::path& file, const char* view) {
    const views::Report report = query::make_report({&file, 1}, {.view = view, .raw = true});
    auto all = nlohmann::json::parse(render::to_json(report))["rows"];
    for (auto& row : all) row["recorder_ns"] = row["total_recorder_ns"] = nullptr;
    return all;
  };
  for (const char* view : {"ops", "modules", "steps"}) {
    EXPECT_EQ(measured(data / "export-1.json.gz", view), measured(recording, view)) << view;
    EXPECT_EQ(rows(exported(recording), view), rows(recording, view)) << view;
  }
}

TEST_F(Import, PayloadsKeepDeviceWorkArgumentsAndMemory) {
  const auto file = write(sample_trace(3));
  const auto copy = with_payloads(file);
  for (const char* view : {"ops", "modules", "steps", "calls", "memory", "kernels"}) {
    EXPECT_EQ(rows(copy, view), rows(file, view)) << view;
  }
  const auto events = nlohmann::json::parse(std::ifstream(copy))["traceEvents"];
  EXPECT_EQ(std::count_if(events.begin(), events.end(), [](auto& it) { return it["ph"] == "f"; }),
            3);
}

TEST_F(Import, ForgedPayloadsHarmNoView) {
  std::ifstream file(with_payloads(write(sample_trace(2))));
  const std::string whole((std::istreambuf_iterator<char>(file)), {});
  std::mt19937_64 random(6);
  size_t opened = 0;
  for (size_t round = 0; round < import_rounds(60); ++round) {
    std::string text = whole;
    for (size_t count = 1 + random() % 20; count > 0; --count) {
      const size_t payload = text.find("\"opscope\":[", random() % text.size());
      const size_t digit = text.find_first_of("0123456789", payload + random() % 80);
      if (payload == text.npos || digit == text.npos) continue;
      text.replace(digit, 1, std::to_string(static_cast<int64_t>(random()) >> (random() % 64)));
    }
    opened += survives_every_view(write(text)) ? 1 : 0;
  }
  EXPECT_EQ(opened, import_rounds(60));
}

TEST(KernelNames, KeepWhatTellsKernelsApart) {
  for (const auto& [name, shorter] : std::map<std::string, std::string>{
           {"void at::native::vectorized_elementwise_kernel<4, at::native::BinaryFunctor<float, "
            "at::native::MulFunctor<float> > >(int)",
            "vectorized_elementwise_kernel<MulFunctor>"},
           {"void at::native::(anonymous namespace)::indexSelect<float, 2>(int)", "indexSelect"},
           {"void cutlass::Kernel<cutlass_80_gemm>(Params)", "Kernel<cutlass_80_gemm>"},
           {"_ZN2ck4gemmIfEEvi", "gemm"},
           {"Memcpy HtoD (Pageable -> Device)", "Memcpy HtoD (Pageable -> Device)"}}) {
    EXPECT_EQ(analysis::short_kernel_name(name), shorter);
  }
  const std::string stem(5000, 'x');
  EXPECT_EQ(analysis::short_kernel_name(stem).size(), 80);
  EXPECT_NE(analysis::short_kernel_name(stem + "a"), analysis::short_kernel_name(stem + "b"));
}

}  // namespace
}  // namespace opscope::kineto
