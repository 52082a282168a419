// Records a GPU's work through CUPTI. Nothing here throws: a failure leaves the CPU's recording
// going, with a warning that says why.
#pragma once

#include <string>
#include <vector>

namespace opscope::cupti {

/// Call once the program has initialised CUDA. From then on CUPTI is attached whenever a session
/// wants it. Library::load describes `candidates`.
void enable(std::vector<std::string> candidates);
/// For a program that cannot say when that happens. Cheap enough for every step.
void enable_if_cuda_is_initialized();

/// Leaves CUPTI to another profiler until resume(). Sessions that miss work are told `reason`.
void pause(const std::string& reason);
void resume();

}  // namespace opscope::cupti
