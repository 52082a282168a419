#include "events/recording.h"

#include <algorithm>
#include <set>

#include "events/native_source.h"
#include "trace/file_reader.h"

namespace opscope::events {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> traces_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    // macOS leaves a "._NAME" beside each file that it copies.
    if (entry.path().extension() == trace::kFileExtension &&
        !entry.path().filename().string().starts_with("._")) {
      files.push_back(entry.path());
    }
  }
  if (error) throw trace::ReadError(folder.string() + " cannot be listed: " + error.message());
  if (files.empty()) {
    throw trace::ReadError(folder.string() + " holds no trace: it has no " +
                           std::string(trace::kFileExtension) +
                           " file. Name the folder that `opscope run` printed");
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
      throw trace::ReadError(path.string() +
                             " does not exist. Name the folder that `opscope run` printed");
    }
    if (error) throw trace::ReadError(path.string() + " cannot be opened: " + error.message());
    if (!fs::is_directory(status) && !fs::is_regular_file(status)) {
      throw trace::ReadError(path.string() + " is not a regular file. Save the trace to one first");
    }
    for (const fs::path& file : fs::is_directory(status) ? traces_in(path) : std::vector{path}) {
      const fs::path canonical = fs::weakly_canonical(file, error);
      if (seen.insert(error ? file : canonical).second) files.push_back(file);
    }
  }
  return files;
}

std::vector<std::string> read_recording(std::span<const fs::path> paths, StepFilter filter,
                                        Observer& observer) {
  const std::vector<fs::path> files = find_traces(paths);
  std::vector<std::string> failures;
  for (const fs::path& file : files) {
    try {
      read_native(file, filter, observer);
    } catch (const trace::ReadError& error) {
      if (std::find(paths.begin(), paths.end(), file) != paths.end()) throw;
      failures.emplace_back(error.what());
    }
  }
  if (!files.empty() && failures.size() == files.size()) throw trace::ReadError(failures.front());
  return failures;
}

}  // namespace opscope::events
