#include "analysis/step_baseline.h"

#include <charconv>
#include <set>

namespace opscope::analysis {
namespace {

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

bool explains(const MeasuredStep& step, int64_t ns) { return 2 * ns >= step.times.excess_ns; }

}  // namespace

void StepBaseline::find_cause(MeasuredStep& measured, const Process& process) {
  StepTimes& step = measured.times;
  const auto blame = [&step](CauseType type, std::string_view cause) {
    step.cause_type = type;
    step.cause = cause;
  };
  ActivityTimes growth_ns = {};
  for (size_t i = 0; i < kActivities; ++i) {
    growth_ns[i] = growth_of(measured, [i](const auto& it) { return it.times.activities[i]; });
  }
  if (explains(measured, growth_ns[Activity::kCompile])) {
    blame(CauseType::kActivity, activity_word(Activity::kCompile));
  } else if (explains(measured, growth_of(measured, [](const auto& it) { return it.any_gc_ns; }))) {
    blame(CauseType::kActivity, activity_word(Activity::kGc));
  } else if (const KindIndex kind = grown_kind(measured, growth_ns[Activity::kData])) {
    blame(CauseType::kKind, process.kinds[kind]);
  } else if (explains(measured, growth_ns[Activity::kData])) {
    blame(CauseType::kActivity, activity_word(Activity::kData));
  } else if (measured.kind != kDecode && has_unusual_inputs(step) &&
             !explains(measured, growth_ns[Activity::kOther])) {
    blame(CauseType::kShape, "shape");
  } else {
    const ContextIndex context = deepest_grown(measured, process.contexts);
    // torch puts the optimizer in a scope of its own, which says no more.
    const bool may_be_scope = growth_ns.largest() != Activity::kOptimizer;
    if (const NameIndex scope = may_be_scope ? grown_scope(measured, context) : 0) {
      return blame(CauseType::kScope, process.names[scope]);
    }
    if (const auto function =
            grown_function(measured, context == kOutside ? growth_ns[Activity::kOther] : 0)) {
      step.function = function->describe();
      step.function_ns = function->time.ns;
      return blame(CauseType::kFunction, function->subject().name);
    }
    blame(context == kOutside ? CauseType::kActivity : CauseType::kModule,
          activity_word(growth_ns.largest()));
    step.cause_context = context;
  }
}

// An evaluation loads data of its own before its first call.
KindIndex StepBaseline::grown_kind(const MeasuredStep& step, int64_t data_ns) const {
  for (const KindTime& calls : step.root_calls) {
    const int64_t ns = growth_of(step, [&](const auto& it) { return it.nested_ns(calls.kind); });
    const bool loads = calls.kind == kEval && step.unusual_eval_ns != 0;
    if (ns > 0 && explains(step, ns + (loads ? std::max<int64_t>(0, data_ns) : 0)))
      return calls.kind;
  }
  return kNoKind;
}

// Of scopes in one another, the innermost is the shortest.
NameIndex StepBaseline::grown_scope(const MeasuredStep& step, ContextIndex context) const {
  std::pair<int64_t, NameIndex> shortest(INT64_MAX, 0);
  for (const auto& scope : step.scopes_ns) {
    const auto time_in = [&scope](const MeasuredStep& it) {
      const auto found = it.scopes_ns.find(scope.first);
      return found == it.scopes_ns.end() ? 0 : found->second;
    };
    if (scope.first.second == context && explains(step, scope.second) &&
        explains(step, growth_of(step, time_in))) {
      shortest = std::min(shortest, {scope.second, scope.first.first});
    }
  }
  return shortest.second;
}

// `other_ns` is how much the time in no module or phase has grown, which the samples only divide.
std::optional<FunctionTime> StepBaseline::grown_function(const MeasuredStep& step,
                                                         int64_t other_ns) {
  if (!explains(step, other_ns) || step.other.chains.empty()) return std::nullopt;
  const auto is_usual = [](const MeasuredStep* it) { return !it->times.slow; };
  if (!usual_functions_) {
    usual_functions_.emplace();
    for (const MeasuredStep* other : steps) {
      if (is_usual(other)) *usual_functions_ += other->other;
    }
  }
  const int64_t usual_steps = std::max<int64_t>(1, std::ranges::count_if(steps, is_usual));
  const int64_t all_ns = step.times.activities[Activity::kOther];
  const double factor = ratio(all_ns, step.other.total().ns);
  FunctionTimes growth = step.other;
  for (auto& [chain, time] : growth.chains) {
    const auto usual = usual_functions_->chains.find(chain);
    const int64_t usual_ns =
        usual == usual_functions_->chains.end() ? 0 : usual->second.ns / usual_steps;
    time.ns = std::max<int64_t>(0, std::llround(static_cast<double>(time.ns) * factor) - usual_ns);
  }
  FunctionTime largest = growth.largest().front();
  // One sample is enough only where little else could have been hit.
  const bool is_sure = largest.time.samples > 1 || other_ns >= all_ns - all_ns / 10;
  if (!is_sure || !explains(step, largest.time.ns) ||
      largest.subject().type == FunctionType::kUnknown) {
    return std::nullopt;
  }
  return largest;
}

// Where sizes vary all the time, a new one explains a slow step only if it is the largest.
bool StepBaseline::has_unusual_inputs(const StepTimes& step) const {
  std::set<std::string_view> usual;
  for (const MeasuredStep* other : steps) {
    if (!other->times.slow) usual.insert(other->times.inputs);
  }
  if (step.inputs.empty() || usual.contains(step.inputs)) return false;
  const double elements = count_elements(step.inputs);
  return usual.size() == 1 ||
         std::ranges::all_of(usual, [=](auto it) { return count_elements(it) < elements; });
}

ContextIndex StepBaseline::deepest_grown(const MeasuredStep& step,
                                         std::span<const Context> contexts) {
  for (size_t context = median_own_ns_.size(); context < contexts.size(); ++context) {
    median_own_ns_.push_back(median(values(
        [=](const auto& it) { return context < it.own_ns.size() ? it.own_ns[context] : 0; })));
  }
  std::vector<double> growth_ns(step.own_ns.begin(), step.own_ns.end());
  growth_ns.resize(contexts.size());
  // Callees follow their callers, so going backwards meets the deepest first.
  for (size_t context = contexts.size() - 1; context > kOutside; --context) {
    growth_ns[context] -= median_own_ns_[context];
    if (2 * growth_ns[context] > static_cast<double>(step.times.excess_ns)) {
      return static_cast<ContextIndex>(context);
    }
    growth_ns[contexts[context].caller] += growth_ns[context];
  }
  return kOutside;
}

}  // namespace opscope::analysis
