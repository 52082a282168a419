#include "analysis/generation.h"

#include "analysis/statistics.h"
#include "model/open_steps.h"

namespace opscope::analysis {
namespace {

class GenerationAnalysis : public AnalysisOf<GenerationAnalysis, GenerationStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_root_call(const Event& call) {
    if (call.root_call.is_auxiliary) return;
    if (call.root_call.is_encoder) {
      encoder_starts_ns_[call.thread] = call.start_ns;
    } else if (call.id == kPrefill) {
      const auto encoder = encoder_starts_ns_.extract(call.thread);
      add(result_.first_token, call, call.end_ns - (encoder ? encoder.mapped() : call.start_ns));
      last_tokens_[call.thread] = {call.step, call.end_ns};
    } else if (call.id == kDecode) {
      const auto [last, is_first] = last_tokens_.try_emplace(call.thread);
      // With one kind asked for, the steps between two generations are missing.
      const bool follows = !is_first && (!options_.kind || call.step <= last->second.first + 1);
      if (follows) add(result_.between_tokens, call, call.end_ns - last->second.second);
      last->second = {call.step, call.end_ns};
    }
  }

  void on_step(const Event& step) {
    const int64_t net_ns = options_.net_ns(step.duration_ns(), step.step_info.recorder_ns);
    for (const auto& [times, index] : open_.take(process(), step)) {
      int64_t& ns = times->net_ns[index];
      ns = std::llround(static_cast<double>(ns) * ratio(net_ns, step.duration_ns()));
    }
  }

  void finish(const ModuleTree& /*tree*/) override {}

 private:
  void add(TokenTimes& times, const Event& call, int64_t ns) {
    open_.of(process(), call.step).emplace_back(&times, times.net_ns.size());
    times.measured_ns.push_back(ns);
    times.net_ns.push_back(ns);
  }

  OpenSteps<std::vector<std::pair<TokenTimes*, size_t>>> open_;  // The times that lie in each.
  // By thread.
  std::map<uint32_t, int64_t> encoder_starts_ns_;
  std::map<uint32_t, std::pair<uint64_t, int64_t>> last_tokens_;  // The step and the time.
};

}  // namespace

void GenerationStats::merge(GenerationStats&& later) {
  for (const auto times : {&GenerationStats::first_token, &GenerationStats::between_tokens}) {
    append((this->*times).measured_ns, (later.*times).measured_ns);
    append((this->*times).net_ns, (later.*times).net_ns);
  }
}

void GenerationStats::finalize(const ReportOptions& /*options*/) {
  for (TokenTimes* times : {&first_token, &between_tokens}) {
    std::ranges::sort(times->measured_ns);
    std::ranges::sort(times->net_ns);
  }
}

std::unique_ptr<Analysis> make_analysis(GenerationStats& result, const ReportOptions& options) {
  return std::make_unique<GenerationAnalysis>(result, options);
}

}  // namespace opscope::analysis
