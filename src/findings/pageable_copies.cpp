// Batches go to the GPU from memory that is not pinned.
#include <fmt/format.h>

#include "findings/steady_step.h"
#include "model/units.h"

namespace opscope::findings {

void find_pageable_copies(const analysis::Results& results, Findings& found) {
  const SteadyStep step(results);
  const PatternTimes cost = results.get<analysis::PatternStats>()[Pattern::kPageableCopies];
  const Settings loader = results.overview().main_settings("loader", "shuffles");
  const bool has_loader = results.get<analysis::StepStats>().has_time_in(Activity::kData) &&
                          !loader.is_on("pin_memory");
  step.add_if_worthwhile(
      {has_loader && find_kind(found, "data") == nullptr ? "data" : "pageable_copies",
       fmt::format("Copies from pageable memory block the CPU, and take {}.", step.describe(cost)),
       0, "From pinned memory a copy is faster, and the CPU goes on meanwhile.", "kernels",
       "Pageable"},
      step.remedy({0, cost.device_ns}, "at most the time of those copies",
                  has_loader
                      ? "DataLoader(..., pin_memory=True); batch.to(device, non_blocking=True)"
                      : "tensor.pin_memory().to(device, non_blocking=True)",
                  has_loader ? loader.text("source") : ""),
      found);
}

}  // namespace opscope::findings
