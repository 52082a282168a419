#include "import/kineto/foreign.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

namespace opscope::kineto {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kWhatToGive =
    "Give an opscope recording, or the JSON that torch.profiler's export_chrome_trace writes";

struct Magic {
  std::string_view bytes;
  std::string_view what;
  std::string_view advice = kWhatToGive;
  size_t offset = 0;
};

constexpr std::string_view kUnpack = "Unpack it first; only gzip and zstd are read as they are";
constexpr std::array kMagics = {
    Magic{"OPSCOPE\x1a", "a compressed opscope recording", "Unpack it first"},
    Magic{"PK\x03\x04", "a zip archive, such as torch.save writes",
          "If it holds traces, unpack it first"},
    Magic{"ustar", "a tar archive", "Unpack it, and give the folder", 257},
    Magic{"\xfd\x37\x7a\x58\x5a", "compressed with xz", kUnpack},
    Magic{"BZh", "compressed with bzip2", kUnpack},
    Magic{"\x04\x22\x4d\x18", "compressed with lz4", kUnpack},
    Magic{"7z\xbc\xaf", "a 7-Zip archive", kUnpack},
    Magic{"\x1f\x8b", "gzipped many times over", "Unpack it first"},
    Magic{"\x28\xb5\x2f\xfd", "compressed many times over", "Unpack it first"},
    Magic{"version https://git-lfs", "a Git LFS pointer", "Fetch the file with `git lfs pull`"},
    Magic{"SQLite format 3", "an SQLite database, such as Nsight Systems exports"},
    Magic{"NVIDIA Tegra Profiler", "an Nsight Systems report"},
    Magic{"PAR1", "a Parquet table"},
    Magic{"\x7f\x45LF", "a program"},
    Magic{"\x80\x02", "a Python pickle, such as a memory snapshot"},
    Magic{"\x80\x03", "a Python pickle, such as a memory snapshot"},
    Magic{"\x80\x04", "a Python pickle, such as a memory snapshot"},
    Magic{"\x80\x05", "a Python pickle, such as a memory snapshot"},
    Magic{"\0\0\0\0\0\0\0\0"sv, "zeros, as an interrupted copy leaves", "Copy it again"},
};

struct Shape {
  std::string_view key;
  std::string_view other_key;
  std::string_view what;
};

constexpr std::array kShapes = {
    Shape{"schema", "nodes", "a PyTorch Execution Trace, a graph of operators without times"},
    Shape{"segments", "device_traces", "a PyTorch memory snapshot"},
    Shape{"version", "entries", "a dump of NCCL's flight recorder"},
    Shape{"$schema", "profiles", "a speedscope profile"},
    Shape{"nodes", "startTime", "a V8 CPU profile"},
    Shape{"view", "rows", "one of opscope's reports"},
    Shape{"cells", "metadata", "a Jupyter notebook"},
};

std::string verdict(std::string_view what, std::string_view advice = kWhatToGive) {
  return fmt::format("is not a trace with a timeline: it seems to be {}. {}", what, advice);
}

const Shape* shape_of(std::span<const std::string> keys) {
  const auto has = [keys](std::string_view key) {
    return std::find(keys.begin(), keys.end(), key) != keys.end();
  };
  const auto* found = std::find_if(kShapes.begin(), kShapes.end(), [&](const Shape& shape) {
    return has(shape.key) && has(shape.other_key);
  });
  return found == kShapes.end() ? nullptr : found;
}

}  // namespace

std::string describe_text(std::string_view start) {
  const size_t first = start.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) {
    return "is empty. The profiler or the copy may have been stopped before it wrote anything";
  }
  for (const Magic& magic : kMagics) {
    if (start.substr(std::min(magic.offset, start.size())).starts_with(magic.bytes)) {
      return verdict(magic.what, magic.advice);
    }
  }
  const std::string_view sample = start.substr(0, 1024);
  if (std::any_of(sample.begin(), sample.end(), [](char byte) { return byte >= 0 && byte < 8; })) {
    return verdict(start[0] == '\n' ? "a protobuf, such as Perfetto's" : "binary data");
  }
  if (start[first] == '<') return verdict("HTML or XML, such as a failed download leaves");
  if (start[first] == '[') return describe_list();
  if (start.find("Self CPU") != std::string_view::npos) {
    return verdict("the table that torch.profiler prints");
  }
  return verdict(start[first] == '{' ? "broken JSON" : "plain text");
}

bool is_known_foreign(std::span<const std::string> keys) { return shape_of(keys) != nullptr; }

std::string describe_object(std::span<const std::string> keys) {
  if (const Shape* shape = shape_of(keys)) return verdict(shape->what);
  std::vector<std::string> shown;
  for (const std::string& key : keys.first(std::min<size_t>(keys.size(), 5))) {
    if (key == "schemaVersion" || key == "deviceProperties") {
      return "holds no events: it starts as torch.profiler's traces do, but has no traceEvents "
             "list. It may have been cut short";
    }
    if (key.size() <= 40) shown.push_back(key);
  }
  return verdict(shown.empty() ? "a JSON object without a traceEvents list"
                               : fmt::format("a JSON object without a traceEvents list (it has {})",
                                             fmt::join(shown, ", ")));
}

std::string describe_list() { return verdict("a list that holds no trace events"); }

}  // namespace opscope::kineto
