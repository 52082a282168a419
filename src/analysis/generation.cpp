#include "analysis/generation.h"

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
      result_.first_token_ns.push_back(call.end_ns - (encoder ? encoder.mapped() : call.start_ns));
      last_tokens_[call.thread] = {call.step, call.end_ns};
    } else if (call.id == kDecode) {
      const auto [last, is_first] = last_tokens_.try_emplace(call.thread);
      // With one kind asked for, the steps between two generations are missing.
      const bool follows = !is_first && (!options_.kind || call.step <= last->second.first + 1);
      if (follows) result_.between_tokens_ns.push_back(call.end_ns - last->second.second);
      last->second = {call.step, call.end_ns};
    }
  }

  void finish(const ModuleTree& /*tree*/) override {}

 private:
  // By thread.
  std::map<uint32_t, int64_t> encoder_starts_ns_;
  std::map<uint32_t, std::pair<uint64_t, int64_t>> last_tokens_;  // The step and the time.
};

}  // namespace

std::unique_ptr<Analysis> make_analysis(GenerationStats& result, const ReportOptions& options) {
  return std::make_unique<GenerationAnalysis>(result, options);
}

}  // namespace opscope::analysis
