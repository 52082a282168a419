// This is the only file that includes cereal, which is slow to compile.
#include "query/analyze.h"

#include <fmt/format.h>

#include <cereal/archives/binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/set.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>

#include "import/trace_files.h"
#include "io/read_error.h"
#include "io/thread_pool.h"
#include "query/read.h"

namespace opscope::query {
namespace {

// Each file in flight costs its own memory.
constexpr size_t kMostFilesAtOnce = 8;

void analyze_file(const std::filesystem::path& file, bool is_named, size_t threads,
                  analysis::Results& results) {
  try {
    analysis::Analyzer analyzer(results);
    read_file(file, {results.options.steps, threads, results.options.kind, true}, analyzer);
  } catch (const io::ReadError& error) {
    if (is_named) throw;
    results = results.empty_copy();
    results.unreadable_files = {error.what()};
  }
}

void finalize_files(size_t count, analysis::Results& results) {
  if (count != 0 && results.unreadable_files.size() == count) {
    throw io::ReadError(results.unreadable_files.front());
  }
  results.finalize();
  const std::set<std::string>& kinds = results.overview().kinds_that_ran;
  if (const auto& kind = results.options.kind; kind && !kinds.contains(*kind)) {
    throw std::invalid_argument(
        fmt::format("no work of the kind '{}' ran in these steps{}{}", *kind,
                    kinds.empty() ? ", and nothing in them has a kind" : ": choose from ",
                    fmt::join(kinds, ", ")));
  }
}

void serialize_results(auto archive, analysis::Results& results) {
  archive(results.unreadable_files);
  results.for_each(std::ref(archive));
}

}  // namespace

void analyze(Traces traces, analysis::Results& results) {
  const std::vector<std::filesystem::path> files = importer::find_traces(traces);
  const size_t cores = io::usable_cores();
  const size_t at_once = std::max<size_t>(1, std::min({files.size(), cores, kMostFilesAtOnce}));
  // A job's own file is often most of its folder, beside the small ones of its workers.
  const auto bytes_of = [](const std::filesystem::path& file) {
    std::error_code error;
    const uintmax_t bytes = std::filesystem::file_size(file, error);
    return error ? 0 : bytes;
  };
  uintmax_t all_bytes = 1;
  for (const std::filesystem::path& file : files) all_bytes += bytes_of(file);
  std::vector<analysis::Results> parts;
  parts.reserve(files.size());
  std::vector<std::future<void>> done;
  std::optional<io::ThreadPool> pool;  // After what its tasks use, so that it ends first.
  if (at_once > 1) pool.emplace(at_once);
  for (const std::filesystem::path& file : files) {
    const bool is_named = std::ranges::find(traces, file) != traces.end();
    analysis::Results& part = parts.emplace_back(results.empty_copy());
    const size_t threads = std::clamp<size_t>((cores * bytes_of(file) + all_bytes / 3) / all_bytes,
                                              cores / at_once, cores);
    const auto task = [&, is_named, threads] { analyze_file(file, is_named, threads, part); };
    done.push_back(pool ? pool->submit(task) : std::async(std::launch::deferred, task));
  }
  for (size_t i = 0; i < files.size(); ++i) {
    done[i].get();
    results.merge(std::move(parts[i]));
  }
  finalize_files(files.size(), results);
}

void analyze_in_order(Traces traces, analysis::Results& results, Observer& observer) {
  analysis::Analyzer analyzer(results);
  Broadcast<> both;
  both.add(analyzer);
  both.add(observer);
  results.unreadable_files =
      read_traces(traces, {results.options.steps, 0, results.options.kind}, both);
  results.finalize();
}

std::string analyze_to_bytes(const std::filesystem::path& file, bool is_named,
                             analysis::Results results) {
  analyze_file(file, is_named, 1, results);  // Ray gives a task one core.
  std::ostringstream out;
  serialize_results(cereal::BinaryOutputArchive(out), results);
  return std::move(out).str();
}

void merge_from_bytes(std::span<const std::string> files, analysis::Results& results) {
  for (const std::string& bytes : files) {
    std::istringstream in(bytes);
    analysis::Results part = results.empty_copy();
    serialize_results(cereal::BinaryInputArchive(in), part);
    results.merge(std::move(part));
  }
  finalize_files(files.size(), results);
}

}  // namespace opscope::query
