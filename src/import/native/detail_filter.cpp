#include "import/native/detail_filter.h"

#include <algorithm>
#include <utility>

namespace opscope::native {
namespace {

// Over a million operators.
constexpr uint64_t kMostDetailBytes = uint64_t{8} << 20U;
constexpr uint64_t kRuns = 16;
constexpr uint64_t kFewestStepsInRun = 256;

bool holds_calls(const format::ChunkHeader& header) {
  return header.holds_detail() && header.stream != format::kSampleStream;
}

}  // namespace

DetailFilter::DetailFilter(const format::FileReader& file) {
  if (file.start_info().budget_ppm == 0) return;
  for (uint32_t stream = format::kDefinitionStream;
       const format::ChunkEntry& chunk : file.chunks()) {
    const format::ChunkHeader& header = chunk.header;
    if (std::exchange(stream, header.stream) != header.stream && header.index != 0 &&
        holds_calls(header)) {
      kept_from_ticks_ = std::max(kept_from_ticks_, header.opened.ticks);
    }
  }
}

void DetailFilter::thin_out(const format::FileReader& file, StepFilter steps) {
  if (file.start_info().budget_ppm == 0) return;
  uint64_t bytes = 0;
  StepFilter found{UINT64_MAX, 0};
  for (const format::ChunkEntry& chunk : file.chunks()) {
    const uint64_t step = format::StepState::unpack(chunk.header.step_state).step;
    if (!holds_calls(chunk.header) || !steps.admits(step)) continue;
    bytes += chunk.header.bytes;
    found = {std::min(found.first, step), std::max(found.end, step + 1)};
  }
  if (bytes < 2 * kMostDetailBytes) return;
  const uint64_t stride = bytes / kMostDetailBytes;
  first_step_ = found.first;
  run_steps_ = std::max(kFewestStepsInRun, (found.end - found.first) / kRuns / stride);
  period_steps_ = run_steps_ * stride;
  if (found.end - found.first < kRuns * kFewestStepsInRun) period_steps_ = 0;
}

bool DetailFilter::admits(uint64_t first_step, uint64_t last_step) const {
  if (period_steps_ == 0 || first_step < first_step_) return true;
  const uint64_t place = (first_step - first_step_) % period_steps_;
  return place < run_steps_ || last_step - first_step >= period_steps_ - place;
}

}  // namespace opscope::native
