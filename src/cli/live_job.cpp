#include "cli/live_job.h"

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <thread>

#include "cli/commands.h"
#include "format/folder_listing.h"
#include "record/clock.h"
#include "record/level_request.h"

namespace opscope::cli {
namespace {

/// As the headers of its files tell.
struct JobProgress {
  bool is_running = false;
  uint64_t least_step = UINT64_MAX;  // Of the processes that count steps of their own.
  uint64_t most_step = 0;
  uint64_t end_step = 0;  // Of its window.
  bool has_ranks = false;

  explicit JobProgress(const std::filesystem::path& folder) {
    if (!std::filesystem::is_directory(folder)) {
      throw std::invalid_argument(folder.string() +
                                  " is no folder: give the one that the job records into");
    }
    for (const format::ListedFile& file : format::list_folder(folder)) {
      const auto state = format::StepState::unpack(file.header.step_state);
      is_running |= file.state != format::ListedFile::State::kEnded;
      has_ranks |= file.header.workers.rank != 0;
      end_step = std::max(end_step, file.header.start_info.end_step);
      if (state.source == format::StepSource::kParent || state.step == 0) continue;
      least_step = std::min(least_step, state.step);
      most_step = std::max(most_step, state.step);
    }
    least_step = std::min(least_step, most_step);
  }
};

views::Report frame_of(const std::filesystem::path& folder, uint64_t first_step, bool has_ranks) {
  constexpr size_t kLatestStepsShown = 8;
  const auto view = [&](const char* name) {
    return query::make_report({&folder, 1}, {.view = name, .steps = {first_step}});
  };
  views::Report frame = view("summary");
  views::Table steps = view("steps").table;
  std::ranges::stable_sort(steps.rows, {},
                           [](const views::Row& row) { return row.cells.front().number(); });
  const size_t older = steps.rows.size() - std::min(steps.rows.size(), kLatestStepsShown);
  steps.rows.erase(steps.rows.begin(), steps.rows.begin() + static_cast<ptrdiff_t>(older));
  for (views::Row& row : steps.rows) row.is_routine = false;
  steps.title = "Latest steps";
  steps.notes.clear();
  std::erase_if(frame.excerpts,
                [](const views::Table& it) { return !it.title.starts_with("Modules"); });
  if (has_ranks) frame.excerpts.insert(frame.excerpts.begin(), view("ranks").table);
  frame.excerpts.insert(frame.excerpts.begin(), std::move(steps));
  // Where each thread stands is different in every frame.
  std::erase_if(frame.warnings, [](const std::string& it) {
    return it.starts_with("Thread ") || it.starts_with("Last Python stack");
  });
  return frame;
}

}  // namespace

void set(const SetArguments& arguments) {
  const JobProgress before(arguments.folder);
  if (!before.is_running)
    throw std::runtime_error("no job is recording into " + arguments.folder.string());
  // Every rank must have read the request before its first step, so that is some way ahead.
  std::this_thread::sleep_for(
      std::chrono::duration<double, std::nano>(2 * record::kLevelRequestPauseNs));
  const JobProgress now(arguments.folder);
  const uint64_t first =
      now.most_step + 2 + 2 * (now.most_step - std::min(now.most_step, before.most_step));
  if (first >= now.end_step) {
    throw std::runtime_error(fmt::format("the job records only the steps before {}", now.end_step));
  }
  const uint64_t end = arguments.steps ? first + *arguments.steps : format::kNoStepLimit;
  record::write_level_request(arguments.folder,
                              {record::read_clock_ns(CLOCK_REALTIME), arguments.level, first, end});
  say(fmt::format("the level is {} from step {} on{}. Report on those with --steps {}:{}",
                  record::level_name(arguments.level), first,
                  arguments.steps ? fmt::format(", and goes back at step {}", end) : "", first,
                  arguments.steps ? std::to_string(end) : ""));
}

void top(const TopArguments& arguments) {
  constexpr uint64_t kFewestSteps = 20;
  for (uint64_t shown_step = UINT64_MAX;; std::this_thread::sleep_for(std::chrono::seconds(1))) {
    const JobProgress job(arguments.folder);
    const uint64_t first =
        std::min(shown_step, job.least_step - std::min(job.least_step, kFewestSteps));
    const views::Report frame = frame_of(arguments.folder, first, job.has_ranks);
    if (!arguments.once && isatty(STDOUT_FILENO) != 0) {
      fmt::print("\x1b[H\x1b[2J");
      static_cast<void>(std::fflush(stdout));
    }
    render::print_report(frame, "text");
    if (arguments.once || !job.is_running) return;
    shown_step = job.least_step;
  }
}

}  // namespace opscope::cli
