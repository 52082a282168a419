// How long does generation take to its first token, and from one token to the next?
#pragma once

#include "analysis/analysis.h"

namespace opscope::analysis {

/// Each is ascending, once it is finalized.
struct TokenTimes {
  std::vector<int64_t> measured_ns;
  std::vector<int64_t> net_ns;  // Less the recorder's share of their steps.

  void serialize(auto& archive) { archive(measured_ns, net_ns); }
};

struct GenerationStats {
  TokenTimes first_token;     // A prefill, from the start of its encoder if it has one.
  TokenTimes between_tokens;  // From the end of a call to the end of the next decode.

  void merge(GenerationStats&& later);
  void serialize(auto& archive) { archive(first_token, between_tokens); }
  void finalize(const ReportOptions& options);
};

std::unique_ptr<Analysis> make_analysis(GenerationStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
