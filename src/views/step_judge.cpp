#include "views/step_judge.h"

#include <charconv>
#include <numeric>
#include <set>
#include <span>
#include <utility>

#include "views/statistics.h"

namespace opscope::views {
namespace {

constexpr size_t kStepsJudgedTogether = 512;
constexpr size_t kFewestStepsToJudge = 3;
constexpr uint64_t kMostWarmupSteps = 3;
constexpr size_t kLongestInputs = 200;
// A step is slow if its excess over the median passes all three of these.
constexpr double kSlowShare = 0.5;
constexpr double kSlowSpreads = 6;
constexpr int64_t kSlowNs = 10'000'000;
// No hiccup of the machine looks like a collection or a compilation, so less counts for those.
constexpr int64_t kSlowKnownCauseNs = 1'000'000;

/// Of all the tensors in a text such as "int64[8, 128], float32[8]".
double count_elements(std::string_view inputs) {
  double total = 0;
  for (size_t at = inputs.find('['); at != std::string_view::npos; at = inputs.find('[', at)) {
    double elements = 1;
    for (++at; at < inputs.size() && inputs[at] != ']'; ++at) {
      uint64_t size = 1;
      const auto [end, error] = std::from_chars(&inputs[at], inputs.end(), size);
      if (error == std::errc()) at = static_cast<size_t>(end - inputs.data()) - 1;
      elements *= static_cast<double>(size);
    }
    total += elements;
  }
  return total;
}

}  // namespace

/// What the steps around one are like.
struct StepJudge::Norm {
  std::vector<const Pending*> steps;
  std::vector<float> own_ns = {};  // Worked out when first needed.

  template <class Measure>
  [[nodiscard]] auto values(Measure measure) const {
    std::vector<decltype(measure(*steps.front()))> found;
    found.reserve(steps.size());
    for (const Pending* step : steps) found.push_back(measure(*step));
    return found;
  }

  [[nodiscard]] int64_t growth_ns(const JudgedStep& step, Activity activity) const {
    return part_of(step.parts_ns, activity) -
           median(values([=](const Pending& it) { return part_of(it.step.parts_ns, activity); }));
  }

  [[nodiscard]] int64_t gc_growth_ns(const Pending& pending) const {
    return pending.any_gc_ns - median(values([](const Pending& it) { return it.any_gc_ns; }));
  }

  /// Where sizes vary all the time, a new one explains a slow step only if it is the largest.
  [[nodiscard]] bool has_unusual_inputs(const JudgedStep& step) const {
    std::set<std::string_view> usual;
    for (const Pending* other : steps) {
      if (!other->step.slow) usual.insert(other->step.inputs);
    }
    if (step.inputs.empty() || usual.contains(step.inputs)) return false;
    const double elements = count_elements(step.inputs);
    return usual.size() == 1 || std::all_of(usual.begin(), usual.end(), [=](auto inputs) {
             return count_elements(inputs) < elements;
           });
  }
};

void StepJudge::on_slice(const Event& slice) {
  auto thread = std::find_if(by_thread_.rbegin(), by_thread_.rend(),
                             [&](const auto& entry) { return entry.first == slice.thread; });
  if (thread == by_thread_.rend()) {
    by_thread_.emplace_back(slice.thread, ActivityTimes{});
    thread = by_thread_.rbegin();
  }
  part_of(thread->second, slice.activity) += slice.duration_ns();
  if (slice.activity == Activity::kGc) open_.any_gc_ns += slice.duration_ns();
  grown_to(open_.own_ns, slice.context) += static_cast<float>(slice.duration_ns());
}

void StepJudge::on_inputs(const Event& call) {
  const std::string& shapes = call.inputs();
  std::string& inputs = open_.step.inputs;
  if (inputs.size() < kLongestInputs && !shapes.empty()) {
    inputs += (inputs.empty() ? "" : "; ") + shapes;
  }
}

void StepJudge::on_work(const Event& work) {
  // A device may run a step's work while the CPU is in a later one.
  JudgedStep* step = &open_.step;
  for (auto it = pending_.rbegin(); work.has_launch && it != pending_.rend(); ++it) {
    if (it->step.number < work.step) break;
    step = &it->step;
  }
  step->device_ns += work.duration_ns();
}

void StepJudge::on_memory(const Event& change) {
  live_bytes_[change.memory.device] = change.memory.live_bytes;
  // Where there is an accelerator, its memory is the one that runs out.
  if (!change.memory.reported || (change.memory.device == kCpu && live_bytes_.size() > 1)) return;
  const int64_t bytes =
      std::max(change.memory.live_bytes, change.memory.live_bytes - change.memory.bytes);
  open_.step.peak_bytes = std::max(open_.step.peak_bytes, bytes);
}

void StepJudge::on_step(const Event& step) {
  Pending ended = std::exchange(open_, {});
  ActivityTimes& parts_ns = ended.step.parts_ns;
  ActivityTimes elsewhere_ns = {};
  for (const auto& [thread, times] : by_thread_) {
    ActivityTimes& into = thread == step.thread ? parts_ns : elsewhere_ns;
    std::transform(times.begin(), times.end(), into.begin(), into.begin(), std::plus());
  }
  by_thread_.clear();
  if (!step.step_info.complete) return;
  ended.step.number = step.step;
  ended.step.wall_ns = step.end_ns - step.start_ns;
  ended.step.preempted_ns = std::min(step.step_info.preempted_ns, ended.step.wall_ns);
  int64_t& other_ns = part_of(parts_ns, Activity::kOther);
  other_ns += ended.step.wall_ns - std::accumulate(parts_ns.begin(), parts_ns.end(), int64_t{0});
  // The loop's thread may wait, unseen, for a pass that runs on another.
  for (const Activity pass : {Activity::kBackward, Activity::kForward}) {
    const int64_t unseen_ns = part_of(elsewhere_ns, pass) - part_of(parts_ns, pass);
    const int64_t moved_ns = std::max<int64_t>(0, std::min(unseen_ns, other_ns));
    part_of(parts_ns, pass) += moved_ns;
    other_ns -= moved_ns;
  }
  pending_.push_back(std::move(ended));
  if (pending_.size() == kStepsJudgedTogether) judge(kStepsJudgedTogether / 2);
}

void StepJudge::end_process(const Process& /*process*/) {
  judge(pending_.size());
  open_ = {};
  by_thread_.clear();
  live_bytes_.clear();
}

ContextIndex StepJudge::deepest_grown(const Pending& pending, Norm& norm) const {
  const std::vector<Context>& contexts = process_->contexts;
  for (size_t context = norm.own_ns.size(); context < contexts.size(); ++context) {
    norm.own_ns.push_back(median(norm.values(
        [=](const Pending& it) { return context < it.own_ns.size() ? it.own_ns[context] : 0; })));
  }
  std::vector<double> growth_ns(pending.own_ns.begin(), pending.own_ns.end());
  growth_ns.resize(contexts.size());
  // Callees follow their callers, so going backwards meets the deepest first.
  for (size_t context = contexts.size() - 1; context > kOutside; --context) {
    growth_ns[context] -= norm.own_ns[context];
    if (2 * growth_ns[context] > static_cast<double>(pending.step.excess_ns)) {
      return static_cast<ContextIndex>(context);
    }
    growth_ns[contexts[context].caller] += growth_ns[context];
  }
  return kOutside;
}

void StepJudge::find_cause(Pending& pending, Norm& norm) const {
  JudgedStep& step = pending.step;
  const auto explains = [&](int64_t growth_ns) { return 2 * growth_ns >= step.excess_ns; };
  if (explains(norm.growth_ns(step, Activity::kCompile))) {
    step.cause = "compile";
  } else if (explains(norm.gc_growth_ns(pending))) {
    step.cause = "gc";
  } else if (explains(norm.growth_ns(step, Activity::kData))) {
    step.cause = "data";
  } else if (norm.has_unusual_inputs(step) && !explains(norm.growth_ns(step, Activity::kOther))) {
    step.cause = "shape";
  } else if (step.grown = deepest_grown(pending, norm); step.grown == kOutside) {
    ActivityTimes growth_ns = {};
    for (size_t i = 0; i < growth_ns.size(); ++i) {
      growth_ns[i] = norm.growth_ns(step, static_cast<Activity>(i));
    }
    const auto most = std::max_element(growth_ns.begin(), growth_ns.end()) - growth_ns.begin();
    step.cause = activity_word(static_cast<Activity>(most));
  }
}

void StepJudge::judge(size_t count) {
  Norm norm;
  for (Pending& pending : pending_) {
    pending.step.warmup = pending.step.number == 0 && pending_.size() > 1;
    if (!pending.step.warmup) norm.steps.push_back(&pending);
  }
  if (norm.steps.size() >= kFewestStepsToJudge) {
    const auto walls_ns =
        norm.values([](const Pending& it) { return it.step.wall_ns - it.step.preempted_ns; });
    const int64_t median_ns = median(walls_ns);
    const auto usual_ns = static_cast<int64_t>(
        std::max(kSlowShare * static_cast<double>(median_ns), kSlowSpreads * spread(walls_ns)));
    bool warming = false;
    for (Pending& pending : pending_) {
      JudgedStep& step = pending.step;
      const int64_t known_ns = pending.any_gc_ns + part_of(step.parts_ns, Activity::kCompile);
      step.excess_ns = step.wall_ns - step.preempted_ns - median_ns;
      const int64_t limit_ns =
          std::max(usual_ns, 2 * known_ns >= step.excess_ns ? kSlowKnownCauseNs : kSlowNs);
      step.slow = step.excess_ns > limit_ns;
      step.only_preempted = !step.slow && step.wall_ns - median_ns > std::max(usual_ns, kSlowNs);
      step.warmup |= warming && step.slow && step.number < kMostWarmupSteps;
      warming = step.warmup && step.slow;
      step.slow &= !step.warmup;
    }
  }
  const std::span judged(pending_.data(), count);
  for (Pending& pending : judged) {
    if (pending.step.slow) find_cause(pending, norm);
  }
  for (Pending& pending : judged) take_(std::move(pending.step));
  pending_.erase(pending_.begin(), pending_.begin() + static_cast<ptrdiff_t>(count));
}

}  // namespace opscope::views
