#include "analysis/patterns.h"

#include <tuple>

#include "analysis/kernel_names.h"
#include "analysis/pattern_matchers.h"
#include "attribution/bytes.h"
#include "model/python_stacks.h"

namespace opscope::analysis {
namespace {

// A longer pause between two calls is the program's own work, and no cost of dispatch.
constexpr int64_t kLongestDispatchNs = 200'000;
constexpr std::array kDispatches = {Pattern::kDispatch, Pattern::kDispatchOutside};
// What an operator takes on an empty tensor.
constexpr int64_t kEmptyCallNs = 1'000;

struct IndexedSite {
  Pattern pattern = Pattern::kCast;
  ContextIndex context = kOutside;
  NameIndex source = 0;
  NameIndex call = 0;  // The outermost.

  static IndexedSite of(Pattern pattern, const Event& event) {
    const NameIndex call = event.outermost != 0 || event.is_work() ? event.outermost : event.id;
    return {pattern, event.context, event.source, call};
  }
  auto operator<=>(const IndexedSite&) const = default;
};

bool has_float64(const Signature& signature) {
  return attribution::main_dtype(signature.arguments) == "float64";
}

bool is_in_pass(const Event& event) {
  return event.activity == Activity::kForward || event.activity == Activity::kBackward;
}

class PatternAnalysis : public AnalysisOf<PatternAnalysis, PatternStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_span(const Event& span) {
    if (span.kind == EventKind::kPhase && span.id == static_cast<uint32_t>(Phase::kDataWait)) {
      return end_data_wait(span);
    }
    if (!span.is_call()) return;
    const CallRole role = call_role(span.id);
    Thread& thread = thread_of(span);
    if (span.kind == EventKind::kScope) return end_scope(thread, span, role);
    if (span.activity == Activity::kData) return;
    const int64_t self_ns = options_.net_ns(span.self_ns, span.recorder.self_ns);
    if (span.outermost == 0) add_outermost(thread, span, role);
    if (span.kind == EventKind::kNode) {
      open_[Pattern::kDispatch].host_ns += self_ns < kLongestDispatchNs ? as_real(self_ns) : 0;
      thread.attention.add(CallRole::kOther, self_ns);  // A node frees the scores that it took.
      return;
    }
    if (self_ns > kEmptyCallNs) {
      open_[Pattern::kArithmetic].host_ns += as_real(self_ns - kEmptyCallNs);
      if (span.activity == Activity::kOptimizer)
        open_[Pattern::kOptimizerArithmetic].host_ns += as_real(self_ns - kEmptyCallNs);
      if (span.signature != nullptr && has_float64(*span.signature)) {
        add_float64(span, {1, as_real(self_ns - kEmptyCallNs)});
      }
    }
    if (span.flops != 0 && span.signature != nullptr && span.direction != Direction::kRecompute) {
      open_.flops[std::string(attribution::main_dtype(span.signature->arguments))] +=
          as_real(span.flops);
    }
    const auto attention = thread.attention.add(role, self_ns);
    if (role == CallRole::kOther) [[likely]] {
      return;
    }
    if (role == CallRole::kSoftmax) thread.softmax = IndexedSite::of(Pattern::kAttention, span);
    if (attention) add_attention(open_, span, thread.softmax, *attention, self_ns);
    add_call(thread, span, role);
  }

  void on_slice(const Event& slice) {
    if (is_in_pass(slice))
      open_[Pattern::kDispatch].host_ns -= recorder_ns(slice.recorder.total_ns);
  }

  void on_work(const Event& work) {
    const CallRole role = work_roles_.of(process(), work.id);
    const CallRole launcher = call_role(work.work.innermost);
    const PatternTimes times{1, 0, as_real(work.duration_ns())};
    // A device may run a step's work while the CPU is in a later one.
    Sums& sums = work.step < next_step_ ? part_of(work.step) : open_;
    if (role == CallRole::kPageableCopy) sums[Pattern::kPageableCopies] += times;
    if (role == CallRole::kPageableCopy || role == CallRole::kOtherTransfer) return;
    sums[Pattern::kArithmetic] += times;
    if (role == CallRole::kFloat64Kernel) sums[Pattern::kFloat64] += times;
    if (role == CallRole::kFloat32Kernel) sums[Pattern::kFloat32Products] += times;
    if (role == CallRole::kTf32Kernel) sums[Pattern::kTf32Products] += times;
    if (work.work.with_flops == 0 && products_.of(process(), work.id)) {
      sums[Pattern::kUncountedProducts] += times;
    }
    if (work.activity == Activity::kOptimizer) sums[Pattern::kOptimizerArithmetic] += times;
    if (launcher == CallRole::kCopy) add_copy(sums, work, {0, 0, times.device_ns});
    if (launcher == CallRole::kCat) {
      sums.sites[IndexedSite::of(Pattern::kGrowingCat, work)].device_ns += times.device_ns;
    }
    if (const auto attention = device_attention_.add(launcher, work.duration_ns())) {
      add_attention(sums, work, {}, *attention, work.duration_ns());
    }
  }

  void on_root_call(const Event& call) {
    if (call.root_call.with_gradients) open_[Pattern::kNodesMade].calls += call.root_call.nodes;
  }

  void on_sample(const Event& sample) {
    if (sample.outermost != 0) samples_[{sample.context, sample.outermost}][sample.id] += 1;
  }

  void on_step(const Event& step) {
    if (step.step_info.complete && process().takes_steps()) {
      next_step_ = std::max(next_step_, step.step + 1);
      levels_.at(step.step % levels_.size()) = step.step_info.level;
      open_.steps = 1;
      const int64_t step_ns = options_.net_ns(step.duration_ns(), step.step_info.recorder_ns);
      open_[Pattern::kSteps] = {1, as_real(step_ns)};
      open_[Pattern::kPreempted] = {0, as_real(std::min(step.step_info.preempted_ns, step_ns))};
      if (open_[Pattern::kLoaderRestarts].calls != 0)
        open_[Pattern::kFirstStepsOfEpochs] = open_[Pattern::kSteps];
      open_[Pattern::kDispatchOutside].host_ns -= recorder_ns(step.step_info.unsliced_recorder_ns);
      // A slow change of chunk has been taken out, although its gap was too long to count.
      for (const Pattern it : kDispatches) open_[it].host_ns = std::max(0.0, open_[it].host_ns);
      if (step.step >= kMostWarmupSteps)
        most_detail_ = std::max(most_detail_, step.step_info.level);
      // Only the steady steps with the most detail count in the end.
      if (step.step_info.level >= most_detail_) part_of(step.step) += open_;
    }
    open_.clear();
  }

  void finish(const ModuleTree& tree) override {
    for (const auto& [part, sums] : parts_) {
      PatternSums<PatternSite>& named =
          result_.parts[part] = {sums.steps, sums.totals, {}, sums.flops};
      for (const auto& [site, times] : sums.sites) {
        if (site.pattern == Pattern::kGrowingCat) {
          if (!cats_[site].grows()) continue;
          named[site.pattern] += times;
        }
        const size_t node = tree.node_of(site.context);
        named.sites[{site.pattern, tree.short_label(node),
                     node == kNoNode ? "" : tree.nodes()[node].type, line_of(site)}] += times;
      }
    }
  }

 private:
  using Sums = PatternSums<IndexedSite>;

  struct Thread {
    int64_t last_end_ns = 0;  // These two are of its last outermost call.
    Activity last_activity = Activity::kGc;
    AttentionMatcher attention;
    IndexedSite softmax;
    int64_t nan_check_ns = 0;
    bool has_next_batch = false;  // In the wait for data that is open.
    bool awaits_first_batch = false;
    int64_t last_wait_ns = 0;
  };

  static double as_real(int64_t number) { return static_cast<double>(number); }
  [[nodiscard]] double recorder_ns(int64_t ns) const { return options_.raw ? 0 : as_real(ns); }
  [[nodiscard]] int64_t net_ns(const Event& span) const {
    return options_.net_ns(span.duration_ns(), span.recorder.total_ns);
  }

  CallRole call_role(NameIndex id) { return call_roles_.of(process(), id); }

  Thread& thread_of(const Event& event) {
    if (thread_ == nullptr || thread_index_ != event.thread) [[unlikely]] {
      thread_ = &threads_[thread_index_ = event.thread];
    }
    return *thread_;
  }

  Sums& part_of(uint64_t step) {
    return parts_[{levels_.at(step % levels_.size()), std::min(step, kMostWarmupSteps)}];
  }

  void add_outermost(Thread& thread, const Event& span, CallRole role) {
    const int64_t gap_ns = span.start_ns - std::exchange(thread.last_end_ns, span.end_ns);
    const bool follows = std::exchange(thread.last_activity, span.activity) == span.activity;
    if (span.activity == Activity::kOptimizer) {
      ++open_[role == CallRole::kListCall ? Pattern::kOptimizerListCalls : Pattern::kOptimizerCalls]
            .calls;
    }
    if (!is_in_pass(span) && span.activity != Activity::kOther) return;
    // All of the recorder's time is taken out with the slices, so its part in calls is put back.
    open_[is_in_pass(span) ? Pattern::kDispatch : Pattern::kDispatchOutside] +=
        {1, recorder_ns(span.recorder.total_ns) +
                (follows && gap_ns > 0 && gap_ns < kLongestDispatchNs ? as_real(gap_ns) : 0)};
  }

  void add_call(Thread& thread, const Event& span, CallRole role) {
    const PatternTimes times{1, as_real(net_ns(span))};
    if (role == CallRole::kCopy) {
      // With a GPU, the call may wait for it.
      add_copy(open_, span, process().has_devices ? PatternTimes{1} : times);
    } else if (role == CallRole::kCat && span.direction == Direction::kForward) {
      const IndexedSite site = IndexedSite::of(Pattern::kGrowingCat, span);
      open_.sites[site] += {1, process().has_devices ? 0 : times.host_ns};
      const bool has_sizes = span.signature != nullptr && !span.signature->arguments.empty();
      cats_[site].add(has_sizes ? elements_in(span.signature->arguments.front()) : times.host_ns,
                      has_sizes);
    } else if (role == CallRole::kMathAttention) {
      // It frees the scores, and ends after the second product.
      open_[Pattern::kAttention].host_ns +=
          as_real(options_.net_ns(span.self_ns, span.recorder.self_ns));
    } else if (role == CallRole::kNanCheck) {
      thread.nan_check_ns = net_ns(span);
    } else if (role == CallRole::kAnyTrue && span.activity == Activity::kBackward) {
      open_[Pattern::kNanChecks] +=
          {1, times.host_ns + as_real(std::exchange(thread.nan_check_ns, 0))};
    }
  }

  void add_float64(const Event& span, const PatternTimes& times) {
    open_[Pattern::kFloat64] += times;
    if (span.direction == Direction::kForward)
      open_.sites[IndexedSite::of(Pattern::kFloat64, span)] += times;
  }

  static double elements_in(const Argument& list) {
    double elements = 0;
    for (const TensorType& it : list.tensors) elements += attribution::product_of(it.sizes);
    return elements;
  }

  void add_copy(Sums& sums, const Event& copy, const PatternTimes& times) {
    const CallRole role = call_role(copy.outermost);
    if (role < CallRole::kCast || role > CallRole::kClone || copy.activity == Activity::kOptimizer)
      return;
    const Pattern pattern = role == CallRole::kCast    ? Pattern::kCast
                            : role == CallRole::kClone ? Pattern::kClone
                                                       : Pattern::kLayoutChange;
    sums[pattern] += times;
    if (copy.direction == Direction::kForward) sums.sites[IndexedSite::of(pattern, copy)] += times;
  }

  void add_attention(Sums& sums, const Event& product, const IndexedSite& softmax,
                     const AttentionMatcher::Match& match, int64_t product_ns) {
    const CallRole outer = call_role(product.outermost);
    if (outer == CallRole::kBuiltInTransformer) return;
    const bool is_backward = product.direction == Direction::kBackward;
    // The products have equal FLOPs, so what the first takes longer is for storing the scores.
    const int64_t storing_ns = std::max<int64_t>(0, match.first_product_ns - product_ns);
    const double ns = as_real(match.between_ns + storing_ns - (is_backward ? product_ns : 0));
    sums[Pattern::kAttention] +=
        product.is_work() ? PatternTimes{0, 0, ns} : PatternTimes{is_backward ? 0.0 : 1.0, ns};
    if (is_backward || product.is_work()) return;
    sums.sites[softmax] += {1, ns};
    if (outer == CallRole::kAttention) ++sums[Pattern::kMathAttention].calls;
    if (match.has_dropout) ++sums[Pattern::kAttentionDropout].calls;
  }

  void end_scope(Thread& thread, const Event& span, CallRole role) {
    thread.has_next_batch |= role == CallRole::kNextBatch;
    if (role == CallRole::kAnomalyStack)
      open_[Pattern::kAnomalyStacks] += {1, as_real(net_ns(span))};
  }

  /// One that takes no batch starts an epoch. The one before it has stopped the last epoch's
  /// workers, and the next waits for the new ones.
  void end_data_wait(const Event& phase) {
    Thread& thread = thread_of(phase);
    const bool starts_epoch = !std::exchange(thread.has_next_batch, false);
    const int64_t before_ns = std::exchange(thread.last_wait_ns, phase.duration_ns());
    if (starts_epoch) open_[Pattern::kLoaderRestarts] += {1, as_real(before_ns)};
    if (std::exchange(thread.awaits_first_batch, starts_epoch) || starts_epoch) {
      open_[Pattern::kLoaderRestarts].host_ns += as_real(phase.duration_ns());
    }
  }

  /// Where calls have no lines, Python's samples tell.
  [[nodiscard]] std::string line_of(const IndexedSite& site) const {
    const auto stacks = samples_.find({site.context, site.call});
    if (site.source != 0 || stacks == samples_.end()) return name_or_empty(site.source);
    auto [frame, samples] = std::pair<StackIndex, uint64_t>(
        *std::ranges::max_element(stacks->second, {}, [](auto& it) { return it.second; }));
    // A stack is not read at one instant, so one sample alone may be of the next call.
    if (samples < 2) return {};
    for (; frame != 0; frame = process().stacks[frame].caller) {
      const PythonFunction& function = function_of(process(), frame);
      if (!function.is_library || package_of(function) != "torch") {
        return source_of(function, process().stacks[frame].line);
      }
    }
    return {};
  }

  Sums open_;
  std::map<PatternPart, Sums> parts_;
  std::array<Level, 64> levels_ = {};  // Of the latest steps.
  Level most_detail_ = Level::kOff;    // Of the steps that cannot be warm-up.
  uint64_t next_step_ = 0;
  NameClassifier<CallRole> call_roles_{role_of_call};
  NameClassifier<CallRole> work_roles_{role_of_work};
  NameClassifier<bool> products_{[](std::string_view kernel) {
    const std::string_view category = kernel_category(EventKind::kKernel, kernel);
    return category == "matrix product" || category == "convolution" || category == "attention";
  }};
  std::map<uint32_t, Thread> threads_;
  Thread* thread_ = nullptr;
  uint32_t thread_index_ = 0;
  AttentionMatcher device_attention_;
  std::map<IndexedSite, GrowthMatcher> cats_;
  std::map<std::pair<ContextIndex, NameIndex>, std::map<StackIndex, uint64_t>> samples_;
};

}  // namespace

PatternTimes PatternStats::operator[](Pattern pattern) const {
  const PatternTimes& all = steady.totals.at(static_cast<size_t>(pattern));
  const auto each = [this](double sum) { return std::max(0.0, ratio(sum, steady.steps)); };
  return {each(all.calls), each(all.host_ns), each(all.device_ns)};
}

void PatternStats::finalize(const StepStats& steps) {
  for (const auto& [part, sums] : parts) {
    if (part.second < steps.first_steady_step || sums.steps == 0) continue;
    if (std::exchange(level, part.first) != part.first) steady = {};
    steady += sums;
  }
  // A wait for a core is too long to count as a gap, but the steps hold it. On a busy machine the
  // waits grow and shrink with the work.
  const double preempted_ns = steady[Pattern::kPreempted].host_ns;
  const double running_ns = steady[Pattern::kSteps].host_ns - preempted_ns;
  for (const Pattern pattern : kDispatches) {
    double& ns = steady[pattern].host_ns;
    ns += preempted_ns * std::clamp(ratio(ns, running_ns), 0.0, 1.0);
  }
}

std::unique_ptr<Analysis> make_analysis(PatternStats& result, const ReportOptions& options) {
  return std::make_unique<PatternAnalysis>(result, options);
}

}  // namespace opscope::analysis
