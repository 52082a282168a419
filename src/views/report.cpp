#include "views/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <stdexcept>
#include <thread>

#include "import/trace_files.h"
#include "io/read_error.h"
#include "query/read.h"
#include "views/calls.h"
#include "views/compiles.h"
#include "views/gpu.h"
#include "views/kernels.h"
#include "views/memory.h"
#include "views/modules.h"
#include "views/ops.h"
#include "views/overview.h"
#include "views/parts.h"
#include "views/processes.h"
#include "views/ranks.h"
#include "views/stalls.h"
#include "views/steps.h"
#include "views/summary.h"

namespace opscope::views {
namespace {

struct ViewEntry {
  std::string_view name;
  std::unique_ptr<MergingView> (*make)(const Query&);
  bool filters_by_module = false;
};

constexpr std::array kViews = {
    ViewEntry{"summary", make_summary_view},   ViewEntry{"modules", make_modules_view},
    ViewEntry{"ops", make_ops_view, true},     ViewEntry{"steps", make_steps_view},
    ViewEntry{"calls", make_calls_view, true}, ViewEntry{"compiles", make_compiles_view},
    ViewEntry{"memory", make_memory_view},     ViewEntry{"stalls", make_stalls_view},
    ViewEntry{"gpu", make_gpu_view},           ViewEntry{"kernels", make_kernels_view, true},
    ViewEntry{"ranks", make_ranks_view},       ViewEntry{"processes", make_processes_view},
};

// Each file in flight costs its own memory.
constexpr size_t kMostFilesAtOnce = 8;

struct Reduction {
  std::string failure;
  std::vector<ProcessOverview> overview;
  std::string view;

  void serialize(auto& archive) { archive(failure, overview, view); }
};

std::vector<std::string> stream_past(std::span<const std::filesystem::path> traces,
                                     const Query& query, Overview& overview, View& view) {
  Broadcast<> observers;
  observers.add(overview);
  observers.add(view);
  return opscope::query::read_traces(traces, {query.steps}, observers);
}

Report finish_report(const Query& query, const Overview& overview, View& view,
                     const std::vector<std::string>& unreadable) {
  Report report;
  view.finish(overview.finish(unreadable, report), report);
  if (!query.sort.empty()) report.table.sort_by(query.sort);
  return report;
}

}  // namespace

std::vector<std::string> view_names() {
  std::vector<std::string> names;
  names.reserve(kViews.size());
  for (const ViewEntry& entry : kViews) names.emplace_back(entry.name);
  return names;
}

std::unique_ptr<MergingView> make_view(const Query& query) {
  const auto* entry = std::find_if(kViews.begin(), kViews.end(),
                                   [&](const ViewEntry& it) { return it.name == query.view; });
  if (entry == kViews.end()) {
    throw std::invalid_argument(fmt::format("unknown view '{}': choose from {}", query.view,
                                            fmt::join(view_names(), ", ")));
  }
  if (query.module && !entry->filters_by_module) {
    throw std::invalid_argument(
        fmt::format("the {} view cannot be limited to one module: use the ops view", query.view));
  }
  return entry->make(query);
}

Report run_view(std::span<const std::filesystem::path> traces, const Query& query, View& view) {
  Overview overview(query);
  return finish_report(query, overview, view, stream_past(traces, query, overview, view));
}

std::string reduce_trace(const std::filesystem::path& file, const Query& query, bool named) {
  const auto view = make_view(query);
  Overview overview(query);
  try {
    stream_past({&file, 1}, query, overview, *view);
  } catch (const io::ReadError& error) {
    if (named) throw;
    return to_bytes(Reduction{error.what(), {}, {}});
  }
  return to_bytes(Reduction{{}, overview.parts(), view->save()});
}

Report merge_reductions(std::span<const std::string> reductions, const Query& query) {
  const auto view = make_view(query);
  Overview overview(query);
  std::vector<std::string> unreadable;
  for (const std::string& bytes : reductions) {
    auto reduction = from_bytes<Reduction>(bytes);
    if (!reduction.failure.empty()) {
      unreadable.push_back(std::move(reduction.failure));
      continue;
    }
    for (ProcessOverview& part : reduction.overview) overview.add(std::move(part));
    view->merge(reduction.view);
  }
  if (!unreadable.empty() && unreadable.size() == reductions.size()) {
    throw io::ReadError(unreadable.front());
  }
  return finish_report(query, overview, *view, unreadable);
}

Report make_report(std::span<const std::filesystem::path> traces, const Query& query) {
  const auto view = make_view(query);
  const std::vector<std::filesystem::path> files = importer::find_traces(traces);
  if (files.size() < 2) return run_view(traces, query, *view);

  std::vector<std::string> reductions(files.size());
  std::atomic<size_t> next = 0;
  const auto reduce_files = [&] {
    for (size_t i = next++; i < files.size(); i = next++) {
      const bool named = std::find(traces.begin(), traces.end(), files[i]) != traces.end();
      reductions[i] = reduce_trace(files[i], query, named);
    }
  };
  const size_t cores = std::thread::hardware_concurrency();
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min({files.size(), cores, kMostFilesAtOnce})) {
    helpers.push_back(std::async(std::launch::async, reduce_files));
  }
  reduce_files();
  for (std::future<void>& helper : helpers) helper.get();
  return merge_reductions(reductions, query);
}

}  // namespace opscope::views
