#include "export/timeline_exporter.h"

#include <algorithm>

#include "io/progress.h"

namespace opscope::exporter {
namespace {

constexpr size_t kRememberedSignatures = 4096;

}  // namespace

void TimelineExporter::begin_process(const Process& process) {
  observed_ = &process;
  spool_.emplace(scratch_folder_);
  arguments_.assign(kRememberedSignatures, {});
  step_runs_.clear();
  first_ns_ = INT64_MAX;
  spooled_ = 0;
}

std::string_view TimelineExporter::arguments(const Signature* signature) {
  if (signature == nullptr) return {};
  auto& [serial, text] = arguments_[signature->serial % kRememberedSignatures];
  if (std::exchange(serial, signature->serial) != signature->serial) {
    text = describe_arguments(*signature);
  }
  return text;
}

void TimelineExporter::on_events(std::span<const Event> events) {
  for (const Event& event : events) {
    const bool is_sample = event.kind == EventKind::kSample;
    if (event.kind > EventKind::kCompile && !is_sample) continue;
    if (event.kind == EventKind::kMemory && !event.memory.reported) continue;
    first_ns_ = std::min(first_ns_, event.start_ns - (is_sample ? event.sample.ns : 0));
    if (event.has_launch) first_ns_ = std::min(first_ns_, event.work.launch_start_ns);
    if (event.kind == EventKind::kStep && !event.step_info.is_request) {
      if (step_runs_.empty() || step_runs_.back().second != event.start_ns) {
        step_runs_.emplace_back(event.start_ns, 0);
      }
      step_runs_.back().second = event.end_ns;
      if (!event.step_info.complete) continue;
    }
    spool_->add(event, event.kind == EventKind::kStep ? std::string_view(observed_->kinds[event.id])
                                                      : arguments(event.signature));
    ++spooled_;
  }
}

void TimelineExporter::end_process(const Process& process) {
  if (first_ns_ == INT64_MAX) return;
  NameResolver names(process);
  names_ = &names;
  process_number_ = numbers_.add(process.window());
  begin_timeline(first_ns_);
  io::Progress progress(std::filesystem::path(process.file).filename());
  uint64_t written = 0;
  spool_->replay([&](const Event& event, std::string_view details) {
    if (++written % Spool::kPageEvents == 0) {
      progress.show("Exporting", static_cast<double>(written) / static_cast<double>(spooled_));
    }
    if (event.kind == EventKind::kCompile) {
      write(event, names.name(event), describe_compilation(process, event));
    } else {
      write(event, names.name(event), details);
    }
  });
  end_timeline();
  names_ = nullptr;
}

bool TimelineExporter::is_in_a_step(const Event& event) const {
  if (event.has_launch || event.kind == EventKind::kCompile || observed_->has_concurrent_steps)
    return true;
  const auto after = std::ranges::upper_bound(step_runs_, std::pair(event.start_ns, INT64_MAX));
  return after != step_runs_.begin() && event.start_ns <= std::prev(after)->second;
}

}  // namespace opscope::exporter
