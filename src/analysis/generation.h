// How long does generation take to its first token, and from one token to the next?
#pragma once

#include "analysis/analysis.h"

namespace opscope::analysis {

struct GenerationStats {
  // Ascending, once it is finalized.
  std::vector<int64_t> first_token_ns;  // A prefill, from the start of its encoder if it has one.
  std::vector<int64_t> between_tokens_ns;  // From the end of a call to the end of the next decode.

  void merge(GenerationStats&& later) {
    append(first_token_ns, later.first_token_ns);
    append(between_tokens_ns, later.between_tokens_ns);
  }
  void serialize(auto& archive) { archive(first_token_ns, between_tokens_ns); }
  void finalize(const ReportOptions& /*options*/) {
    std::ranges::sort(first_token_ns);
    std::ranges::sort(between_tokens_ns);
  }
};

std::unique_ptr<Analysis> make_analysis(GenerationStats& result, const ReportOptions& options);

}  // namespace opscope::analysis
