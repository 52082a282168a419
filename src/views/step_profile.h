// What a typical step of one process costs, by module and by operator, and how much that varies.
#pragma once

#include "views/handlers.h"

namespace opscope::views {

/// A time a step.
struct Typical {
  double median_ns = 0;
  double error_ns = 0;  // The median's standard error.

  void serialize(auto& archive) { archive(median_ns, error_ns); }
};

struct ProfileLine {
  std::string name;
  std::string root;
  size_t parent = SIZE_MAX;  // Of a module: a line before this one.
  Typical total = {};        // A module's with its children, and an operator's self time.
  Typical own = {};
  Typical device = {};
  double calls = 0;

  void serialize(auto& archive) { archive(name, root, parent, total, own, device, calls); }
};

struct StepProfile {
  uint64_t steps = 0;
  uint64_t steps_with_operators = 0;
  Typical wall;
  std::vector<ProfileLine> modules;
  std::vector<ProfileLine> operators;

  void serialize(auto& archive) { archive(steps, steps_with_operators, wall, modules, operators); }
};

/// Keeps an even sample of a few hundred steps, so memory does not grow with the run.
class StepSampler : public views::Handlers {
 public:
  void on_span(const Event& span) override;
  void on_slice(const Event& slice) override;
  void on_work(const Event& work) override;
  void on_step(const Event& step) override;

  /// Call once the process's events have streamed. Starts afresh.
  StepProfile take_profile(const Process& process);

 private:
  struct Cost {
    float ns = 0;
    float device_ns = 0;
    float calls = 0;
  };

  struct Sample {
    Event step;
    uint64_t rank = 0;  // The lowest are kept.
    std::vector<Cost> by_context;
    std::vector<Cost> by_name;
    std::array<Cost, kActivities> by_activity = {};  // Of the time in no module.
  };

  static Cost& owner_cost(Sample& sample, ContextIndex context, Activity activity);
  void add_modules(const Process& process, StepProfile& profile);
  void add_operators(const Process& process, StepProfile& profile);

  Sample open_;
  std::vector<Sample> samples_;
};

}  // namespace opscope::views
