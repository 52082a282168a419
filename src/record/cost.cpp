#include "record/cost.h"

#include <algorithm>
#include <cmath>

#include "record/clock.h"

namespace opscope::record {
namespace {

// A longer timing holds something else that the machine did.
constexpr double kLongestCallbackNs = 10'000;
constexpr double kLongestStepEndNs = 100'000;
constexpr uint64_t kFewestSamples = 4;
// Events between two samples, on average. It grows from the first to the second.
constexpr uint64_t kShortestPeriod = 4;
constexpr uint64_t kLongestPeriod = 128;

// A tight loop keeps the hooks in the caches and the branch predictor; between real operators they
// are not. This is the ratio between the two on the reference workload.
constexpr double kColdFactor = 3.8;
// Once it is observed, torch builds a node's name anew for each call, some by demangling.
constexpr uint64_t kOperatorsPerNode = 5;

// The ratio of a kind that no callback can time is thus its cost in microseconds.
constexpr double kUntimedNs = 1000;

bool is_timed(size_t index) {
  const auto cost = static_cast<format::Cost>(index);
  return cost != format::Cost::kFirstOperator && cost != format::Cost::kFirstCall;
}

double clock_read_ns() {
  constexpr int kReads = 256;
  const format::ClockKind kind = Clock::get().kind;
  int64_t best_ns = INT64_MAX;
  for (int round = 0; round < 32; ++round) {
    const int64_t start_ns = read_clock_ns(CLOCK_MONOTONIC);
    for (int i = 0; i < kReads; ++i) read_ticks(kind);
    best_ns = std::min(best_ns, read_clock_ns(CLOCK_MONOTONIC) - start_ns);
  }
  return static_cast<double>(best_ns) / kReads;
}

uint64_t span_cost_ps(double hook_ns) {
  return static_cast<uint64_t>((hook_ns + 2 * clock_read_ns()) * kColdFactor * 1000);
}

}  // namespace

int32_t CostMeter::add(format::Cost cost, double ns, NameId outermost) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  const bool is_always_timed = cost == format::Cost::kRootCall || cost == format::Cost::kStep ||
                               cost == format::Cost::kPhase;
  const uint64_t sample = samples_.fetch_add(1, kRelaxed);
  const uint64_t period =
      is_always_timed ? 1 : std::clamp(sample / 8, kShortestPeriod, kLongestPeriod);
  const double longest_ns = is_always_timed ? kLongestStepEndNs : kLongestCallbackNs;
  const bool is_first_end = cost == format::Cost::kStep && is_first_step_ending_.exchange(false);
  if (ns < longest_ns && !is_first_end) {
    const auto index = static_cast<size_t>(cost);
    const auto ps = static_cast<uint64_t>(1000 * ns);
    const uint64_t all_ps = sums_.at(index).ps.fetch_add(ps, kRelaxed) + ps;
    const uint64_t samples = sums_.at(index).samples.fetch_add(1, kRelaxed) + 1;
    if (has_factor(cost)) add_to_outermost(outermost, ps, all_ps / samples);
    added_ns_.fetch_add(static_cast<uint64_t>(ns * ratios_.at(index)) * period, kRelaxed);
  }
  // A fixed distance could meet the same few operators in every step.
  return static_cast<int32_t>(1 + mix(sample + 1) % (2 * period - 1));
}

void CostMeter::add_to_outermost(NameId name, uint64_t ps, uint64_t usual_ps) {
  OutermostSum& sum = outermost_.at(static_cast<size_t>(name) % outermost_.size());
  if (NameId owner = {}; !sum.name.compare_exchange_strong(owner, name) && owner != name) return;
  sum.ps += ps;
  sum.usual_ps += usual_ps;
  ++sum.samples;
}

bool CostMeter::take_turn_to_write() {
  uint64_t due = samples_to_write_.load(std::memory_order_relaxed);
  return samples_.load(std::memory_order_relaxed) >= due &&
         samples_to_write_.compare_exchange_strong(due, 2 * due);
}

std::vector<format::CostRecord> CostMeter::records() const {
  const ByCost timed_ns = mean_timed_ns();
  std::vector<format::CostRecord> all;
  for (size_t cost = 0; cost < sums_.size(); ++cost) {
    const uint64_t samples = sums_.at(cost).samples;
    const auto ns = static_cast<uint64_t>(timed_ns.at(cost) * ratios_.at(cost));
    if (!is_timed(cost) || samples >= kFewestSamples) all.push_back({cost, ns, samples});
  }
  return all;
}

std::vector<format::CostFactorRecord> CostMeter::factors() const {
  std::vector<std::pair<NameId, double>> factors;
  double all_ps = 0;
  double scaled_ps = 0;
  for (const OutermostSum& sum : outermost_) {
    const auto samples = static_cast<double>(sum.samples);
    const auto usual_ps = static_cast<double>(sum.usual_ps);
    if (usual_ps == 0) continue;
    // As if there were some more samples, each of them usual, so that one alone counts little.
    const double factor = std::lerp(1.0, static_cast<double>(sum.ps) / usual_ps,
                                    samples / (samples + kFewestSamples));
    factors.emplace_back(sum.name, factor);
    all_ps += usual_ps;
    scaled_ps += factor * usual_ps;
  }
  // They only move cost between operators. The means tell how much there is.
  std::vector<format::CostFactorRecord> all(factors.size());
  std::ranges::transform(factors, all.begin(), [&](const auto& it) {
    return format::CostFactorRecord{it.first, std::lround(1000 * it.second * all_ps / scaled_ps)};
  });
  return all;
}

ByCost CostMeter::mean_timed_ns() const {
  ByCost all;
  for (size_t cost = 0; cost < all.size(); ++cost) {
    const auto samples = static_cast<double>(std::max<uint64_t>(1, sums_.at(cost).samples));
    all.at(cost) =
        is_timed(cost) ? static_cast<double>(sums_.at(cost).ps) / 1000 / samples : kUntimedNs;
  }
  return all;
}

void CostMeter::forget_samples() {
  for (Sum& sum : sums_) sum.ps = sum.samples = 0;
  for (OutermostSum& sum : outermost_) sum.ps = sum.usual_ps = sum.samples = 0;
  samples_ = 0;
  is_first_step_ending_ = true;
  samples_to_write_ = kSamplesToWriteFirst;
}

uint64_t estimate_operator_cost_ps(const Engine& engine) {
  return span_cost_ps(engine.measure_hook_ns());
}

uint64_t estimate_node_cost_ps(uint64_t operator_cost_ps) {
  return operator_cost_ps * kOperatorsPerNode;
}

uint64_t estimate_module_cost_ps() { return span_cost_ps(0); }

}  // namespace opscope::record
