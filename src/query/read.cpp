#include "query/read.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>

#include "attribution/attributing_sink.h"
#include "import/kineto/importer.h"
#include "import/native/event_reader.h"
#include "import/trace_files.h"
#include "io/read_error.h"
#include "io/thread_pool.h"

namespace opscope::query {
namespace {

using attribution::Attributor;
using attribution::deliver;

/// Decodes, attributes and observes. Each of the three takes the batches one at a time and in
/// order, so the answer cannot depend on the threads. A thread takes its batch through all three,
/// which keeps the batch in that core's cache.
class Pipeline {
 public:
  static constexpr size_t kStages = 3;

  Pipeline(native::EventReader& reader, Attributor& attributor,
           std::function<void(const Batch&)> observe)
      : reader_(reader), attributor_(attributor), observe_(std::move(observe)) {}

  void run(size_t threads) {
    if (threads < 2) return work();
    io::ThreadPool pool(threads - 1);
    std::vector<std::future<void>> others;
    while (others.size() + 1 < threads) others.push_back(pool.submit([this] { work(); }));
    work();
    for (std::future<void>& other : others) other.get();
  }

 private:
  // The wait is as a rule shorter than it takes to fall asleep and be woken.
  std::unique_lock<std::mutex> enter(size_t stage) {
    std::unique_lock lock(stages_.at(stage), std::try_to_lock);
    for (int tries = 0; !lock && tries < 100; ++tries) {
      std::this_thread::yield();
      static_cast<void>(lock.try_lock());
    }
    if (!lock) lock.lock();
    return lock;
  }

  // A batch takes the next stage's lock before it gives up its own, so none overtakes another.
  void work() {
    Batch decoded;
    Batch attributed;
    for (;;) {
      std::unique_lock lock = enter(0);
      try {
        if (is_over_) return;
        if (!reader_.read(decoded)) is_over_ = true;
        lock = enter(1);
        attributor_.attribute(decoded, attributed);
        if (attributor_.is_done()) is_over_ = true;
        lock = enter(2);
        observe_(attributed);
      } catch (...) {
        is_over_ = true;
        throw;
      }
    }
  }

  native::EventReader& reader_;
  Attributor& attributor_;
  std::function<void(const Batch&)> observe_;
  std::array<std::mutex, kStages> stages_;
  std::atomic<bool> is_over_ = false;
};

/// The latest place from which the steps read as they do from the start of the file. It is found by
/// trying, since a backward pass or an open span may reach back any number of steps.
uint64_t find_start(const native::Recording& recording, StepFilter steps) {
  if (recording.process.has_concurrent_steps) return 0;
  const uint64_t wanted = std::min(steps.end, recording.file.last_step() + 1);
  for (uint64_t back = 2; back < steps.first; back *= 4) {
    const uint64_t from = std::min(steps.first, wanted) - std::min(back, wanted);
    const uint64_t ticks = recording.ticks_before(from);
    if (ticks == 0 || wanted - from > from) break;  // Trying would cost more than it saves.
    native::EventReader reader(recording, ticks);
    Attributor attributor(recording.process, steps, recording.contexts);
    Pipeline(reader, attributor, [](const Batch&) {}).run(1);
    if (!attributor.needs_earlier_events() && !reader.needs_earlier_chunks()) return ticks;
  }
  return 0;
}

/// Notes how a recording ends whose last steps were not read.
void read_ending(const native::Recording& recording, Process& process) {
  process.last_step = std::max(process.last_step, recording.file.last_step());
  if (process.state == ProcessState::kStopped) return;
  const StepFilter last{process.last_step};
  native::EventReader reader(recording, find_start(recording, last));
  Attributor attributor(process, last, recording.contexts);
  Pipeline(reader, attributor, [](const Batch&) {}).run(1);
  Process ending;
  Batch unwanted;
  attributor.finish(reader.now_ns(), ending, unwanted);
  reader.finish(process);
  process.last_step = ending.last_step;
  process.open_threads = std::move(ending.open_threads);
  const size_t shared_contexts = attribution::ContextTree(recording.contexts).all().size();
  for (OpenThread& thread : process.open_threads) {
    if (thread.context >= shared_contexts) thread.context = kOutside;
  }
}

void read_recording(const std::filesystem::path& file, const ReadOptions& options,
                    std::span<attribution::KindFilter> kinds, Observer& observer) {
  native::Recording recording(file);
  Process& process = recording.process;
  if (options.may_thin_out) recording.detail.thin_out(recording.file, options.steps);
  const bool may_skip =
      !recording.contexts.empty() && !(process.has_memory && observer.needs_memory());
  native::EventReader reader(recording, may_skip ? find_start(recording, options.steps) : 0);
  Attributor attributor(process, options.steps, recording.contexts);
  if (!kinds.empty()) attributor.keep_only(kinds.front());
  observer.begin_process(process);
  // Starting a thread takes as long as reading a few thousand records.
  const size_t threads = std::min({options.threads != 0 ? options.threads : io::usable_cores(),
                                   Pipeline::kStages, recording.file.chunks().size() / 2});
  Pipeline(reader, attributor, [&](const Batch& batch) {
    deliver(batch, process, observer);
  }).run(threads);
  Batch last;
  attributor.finish(reader.now_ns(), process, last);
  reader.finish(process);
  deliver(last, process, observer);
  if (attributor.is_done()) read_ending(recording, process);
  observer.end_process(process);
}

}  // namespace

void read_file(const std::filesystem::path& file, const ReadOptions& options, Observer& observer) {
  attribution::KindSurvey survey(options.kind.value_or(""));
  if (options.kind)
    read_file(file, {options.steps, options.threads, {}, options.may_thin_out}, survey);
  if (importer::is_recording(file)) return read_recording(file, options, survey.filters, observer);
  attribution::AttributingSink sink(options.steps, observer, survey.filters);
  kineto::read_json(file, sink, {.threads = options.threads});
}

std::vector<std::string> read_traces(std::span<const std::filesystem::path> paths,
                                     const ReadOptions& options, Observer& observer) {
  const std::vector<std::filesystem::path> files = importer::find_traces(paths);
  std::vector<std::string> failures;
  for (const std::filesystem::path& file : files) {
    try {
      read_file(file, options, observer);
    } catch (const io::ReadError& error) {
      if (std::ranges::find(paths, file) != paths.end()) throw;
      failures.emplace_back(error.what());
    }
  }
  if (!files.empty() && failures.size() == files.size()) throw io::ReadError(failures.front());
  return failures;
}

}  // namespace opscope::query
