// Everything that a report can be asked for, from any front end.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "model/observer.h"

namespace opscope::analysis {

/// Which steps a result must be able to list. The fewer, the less memory a long run takes.
enum class StepRows : uint8_t { kSlow, kShown, kAll };

enum class EventDetail : uint8_t { kOutermost, kNested, kNestedByModule };

struct ReportOptions {
  std::string view = "summary";
  std::string sort = {};
  StepFilter steps = {};
  /// In all the steps reported. Zero takes what the program gave to `step()`.
  uint64_t samples = 0;
  std::optional<std::string> module = {};  // Only what ran in this module.
  bool fold = false;                       // Merge numbered siblings of one type.
  std::optional<std::string> kind = {};    // Only work of this kind.
  bool libraries = false;                  // Show their Python frames.
  bool raw = false;                        // Leave the recorder's cost in the times.
  // In place of the device's own, for every dtype and in GB/s.
  std::optional<double> peak_tflops = {};
  std::optional<double> peak_bandwidth = {};

  /// What people are shown of a time, and what shares and findings rest on.
  [[nodiscard]] int64_t net_ns(int64_t measured_ns, int64_t recorder_ns) const {
    return raw ? measured_ns : std::max<int64_t>(0, measured_ns - recorder_ns);
  }

  /// The options above, by the names under which they cross into and out of Python.
  void for_each(auto visit) {
    visit("view", view);
    visit("sort", sort);
    visit("steps", steps);
    visit("samples", samples);
    visit("module", module);
    visit("fold", fold);
    visit("kind", kind);
    visit("libraries", libraries);
    visit("raw", raw);
    visit("peak_tflops", peak_tflops);
    visit("peak_bandwidth", peak_bandwidth);
  }

  // No user sets the rest directly.
  StepRows step_rows = StepRows::kAll;
  bool is_own_process = false;  // So it is no news that the recording is still running.

  // For the "methods" view: the recorder's number for the model, and the methods to list. Among
  // them "forward" stands for a module's calls and "backward" for autograd.
  uint64_t model = 0;
  std::vector<std::string> methods = {};

  // For the "events" view.
  EventDetail detail = EventDetail::kOutermost;
  bool by_thread = false;
  bool with_devices = false;
};

}  // namespace opscope::analysis
