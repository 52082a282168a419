#include "import/trace_files.h"

#include <algorithm>
#include <fstream>
#include <set>

#include "import/kineto/importer.h"
#include "import/native/recording.h"
#include "io/read_error.h"

namespace opscope::importer {
namespace {

namespace fs = std::filesystem;

bool is_json_trace(const fs::path& file) {
  try {
    kineto::check_json(file);
    return true;
  } catch (const io::ReadError&) {
    return false;
  }
}

/// Those named as JSON are kept even if unreadable, so that a report says what it left out.
std::vector<fs::path> json_traces_among(const std::set<fs::path>& files) {
  std::vector<fs::path> traces;
  for (const fs::path& file : files) {
    const bool is_packed = file.extension() == ".gz" || file.extension() == ".zst";
    const fs::path unpacked = is_packed ? fs::path(file).replace_extension() : file;
    std::error_code error;
    if (fs::is_directory(file, error) || fs::is_other(file, error)) continue;
    if (is_packed && files.contains(unpacked)) continue;  // Left by `gunzip -k` or `unzstd`.
    if (unpacked.extension() == ".json" || is_json_trace(file)) traces.push_back(file);
  }
  return traces;
}

std::vector<fs::path> traces_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::set<fs::path> others;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    // macOS leaves a "._NAME" beside each file that it copies, and rsync a ".NAME.XXXXXX".
    const std::string name = entry.path().filename();
    if (entry.path().extension() == format::kFileExtension && !name.starts_with("._")) {
      files.push_back(entry.path());
    } else if (!name.starts_with('.')) {
      others.insert(entry.path());
    }
  }
  if (error) throw io::ReadError(folder.string() + " cannot be listed: " + error.message());
  // JSON beside a recording is most likely its export, which would count everything twice.
  if (files.empty()) files = json_traces_among(others);
  if (files.empty()) {
    throw io::ReadError(folder.string() + " holds no trace: it has no " +
                        std::string(format::kFileExtension) +
                        " file and no JSON trace. Name the folder that `opscope run` printed, "
                        "or the one that torch.profiler wrote into");
  }
  // Shorter names first puts process ids in order, and so parents before their children.
  std::sort(files.begin(), files.end(), [](const fs::path& a, const fs::path& b) {
    return std::pair(a.native().size(), a) < std::pair(b.native().size(), b);
  });
  return files;
}

}  // namespace

std::vector<fs::path> find_traces(std::span<const fs::path> paths) {
  std::vector<fs::path> files;
  std::set<fs::path> seen;
  for (const fs::path& path : paths) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (status.type() == fs::file_type::not_found) {
      throw io::ReadError(path.string() +
                          " does not exist. Name the folder that `opscope run` printed");
    }
    if (error) throw io::ReadError(path.string() + " cannot be opened: " + error.message());
    if (!fs::is_directory(status) && !fs::is_regular_file(status)) {
      throw io::ReadError(path.string() + " is not a regular file. Save the trace to one first");
    }
    for (const fs::path& file : fs::is_directory(status) ? traces_in(path) : std::vector{path}) {
      const fs::path canonical = fs::weakly_canonical(file, error);
      if (seen.insert(error ? file : canonical).second) files.push_back(file);
    }
  }
  return files;
}

// The name decides only who explains what is wrong with a file that is neither.
bool is_recording(const fs::path& file) {
  std::array<char, format::kFileMagic.size()> start = {};
  std::ifstream(file, std::ios::binary).read(start.data(), start.size());
  return start == format::kFileMagic ||
         (file.extension() == format::kFileExtension && !is_json_trace(file));
}

void check_file(const fs::path& file) {
  if (is_recording(file)) {
    native::open_file(file);
  } else {
    kineto::check_json(file);
  }
}

}  // namespace opscope::importer
