#include "import/kineto/file_type.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

namespace opscope::kineto {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kWhatToGive =
    "Give an opscope recording, or the JSON that torch.profiler's export_chrome_trace writes";

struct MagicBytes {
  std::string_view bytes;
  std::string_view what;
  std::string_view advice = kWhatToGive;
  size_t offset = 0;
};

constexpr std::string_view kUnpack = "Unpack it first; only gzip and zstd are read as they are";
constexpr std::array kMagics = {
    MagicBytes{"OPSCOPE\x1a", "a compressed opscope recording", "Unpack it first"},
    MagicBytes{"PK\x03\x04", "a zip archive, such as torch.save writes",
               "If it holds traces, unpack it first"},
    MagicBytes{"ustar", "a tar archive", "Unpack it, and give the folder", 257},
    MagicBytes{"\xfd\x37\x7a\x58\x5a", "compressed with xz", kUnpack},
    MagicBytes{"BZh", "compressed with bzip2", kUnpack},
    MagicBytes{"\x04\x22\x4d\x18", "compressed with lz4", kUnpack},
    MagicBytes{"7z\xbc\xaf", "a 7-Zip archive", kUnpack},
    MagicBytes{"\x1f\x8b", "gzipped many times over", "Unpack it first"},
    MagicBytes{"\x28\xb5\x2f\xfd", "compressed many times over", "Unpack it first"},
    MagicBytes{"version https://git-lfs", "a Git LFS pointer",
               "Fetch the file with `git lfs pull`"},
    MagicBytes{"SQLite format 3", "an SQLite database, such as Nsight Systems exports"},
    MagicBytes{"NVIDIA Tegra Profiler", "an Nsight Systems report"},
    MagicBytes{"PAR1", "a Parquet table"},
    MagicBytes{"\x7f\x45LF", "a program"},
    MagicBytes{"\x80\x02", "a Python pickle, such as a memory snapshot"},
    MagicBytes{"\x80\x03", "a Python pickle, such as a memory snapshot"},
    MagicBytes{"\x80\x04", "a Python pickle, such as a memory snapshot"},
    MagicBytes{"\x80\x05", "a Python pickle, such as a memory snapshot"},
    MagicBytes{"\0\0\0\0\0\0\0\0"sv, "zeros, as an interrupted copy leaves", "Copy it again"},
};

struct KnownJson {
  std::string_view key;
  std::string_view other_key;
  std::string_view what;
};

constexpr std::array kKnownJson = {
    KnownJson{"schema", "nodes", "a PyTorch Execution Trace, a graph of operators without times"},
    KnownJson{"segments", "device_traces", "a PyTorch memory snapshot"},
    KnownJson{"version", "entries", "a dump of NCCL's flight recorder"},
    KnownJson{"$schema", "profiles", "a speedscope profile"},
    KnownJson{"nodes", "startTime", "a V8 CPU profile"},
    KnownJson{"rocprofiler-sdk-tool", "rocprofiler-sdk-tool", "the results of rocprofv3"},
    KnownJson{"view", "rows", "one of opscope's reports"},
    KnownJson{"cells", "metadata", "a Jupyter notebook"},
};

std::string not_a_trace(std::string_view what, std::string_view advice = kWhatToGive) {
  return fmt::format("is not a trace with a timeline: it seems to be {}. {}", what, advice);
}

const KnownJson* known_json_with(std::span<const std::string> keys) {
  const auto has = [keys](std::string_view key) {
    return std::find(keys.begin(), keys.end(), key) != keys.end();
  };
  const auto* found =
      std::find_if(kKnownJson.begin(), kKnownJson.end(),
                   [&](const KnownJson& known) { return has(known.key) && has(known.other_key); });
  return found == kKnownJson.end() ? nullptr : found;
}

}  // namespace

std::string describe_text(std::string_view start) {
  const size_t first = start.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) {
    return "is empty. The profiler or the copy may have been stopped before it wrote anything";
  }
  for (const MagicBytes& magic : kMagics) {
    if (start.substr(std::min(magic.offset, start.size())).starts_with(magic.bytes)) {
      return not_a_trace(magic.what, magic.advice);
    }
  }
  const std::string_view sample = start.substr(0, 1024);
  if (std::any_of(sample.begin(), sample.end(), [](char byte) { return byte >= 0 && byte < 8; })) {
    return not_a_trace(start[0] == '\n' ? "a protobuf, such as Perfetto's" : "binary data");
  }
  if (start[first] == '<') return not_a_trace("HTML or XML, such as a failed download leaves");
  if (start[first] == '[') return describe_list();
  if (start.find("Self CPU") != std::string_view::npos) {
    return not_a_trace("the table that torch.profiler prints");
  }
  return not_a_trace(start[first] == '{' ? "broken JSON" : "plain text");
}

bool is_known_other_format(std::span<const std::string> keys) {
  return known_json_with(keys) != nullptr;
}

std::string describe_object(std::span<const std::string> keys) {
  if (const KnownJson* known = known_json_with(keys)) return not_a_trace(known->what);
  std::vector<std::string> shown;
  for (const std::string& key : keys.first(std::min<size_t>(keys.size(), 5))) {
    if (key == "schemaVersion" || key == "deviceProperties") {
      return "holds no events: it starts as torch.profiler's traces do, but has no traceEvents "
             "list. It may have been cut short";
    }
    if (key.size() <= 40) shown.push_back(key);
  }
  return not_a_trace(shown.empty()
                         ? "a JSON object without a traceEvents list"
                         : fmt::format("a JSON object without a traceEvents list (it has {})",
                                       fmt::join(shown, ", ")));
}

std::string describe_list() { return not_a_trace("a list that holds no trace events"); }

}  // namespace opscope::kineto
