// A finding tells the user what to do first. Each kind comes from a rule: a function in a file of
// its own, which reads typed results and adds what it finds. findings/rules.cpp lists them:
//
//   void find_something(const analysis::Results& results, Findings& found);
#pragma once

#include "analysis/results.h"

namespace opscope::findings {

/// Any of these may be missing.
struct Remedy {
  std::optional<int64_t> saving_ns = {};  // In a steady step.
  std::string estimate = {};              // How that was worked out.
  std::string fix = {};                   // As code.
  std::string source = {};                // The line to change.
};

struct Finding {
  std::string kind;
  std::string text;
  double share = 0;  // Of the time, or for a leak of the peak.
  std::string advice;
  std::string view;  // The one that shows more.
  std::string subject = {};
  bool is_alarm = true;       // If not, it only says where the time goes.
  std::string function = {};  // A Python function whose time it accounts for.
  Remedy remedy = {};
};

using Findings = std::vector<Finding>;

/// Requests the results that the rules read.
void request_inputs(analysis::Results& results);

/// At most five: those that call for a change by their saving, then those that say where the time
/// goes. What has ended the job
/// precedes them all, and so does contention, which distorts them.
Findings run_rules(const analysis::Results& results);

// For the rules.

/// From this share of the time on, a busy GPU is what limits the job.
inline constexpr double kGpuBoundShare = 0.8;

/// A change that saves less of a step is worth no alarm.
inline constexpr double kLeastSavingShare = 0.03;

/// What an earlier rule found, or null.
inline Finding* find_kind(Findings& found, std::string_view kind) {
  const auto finding = std::ranges::find(found, kind, &Finding::kind);
  return finding != found.end() ? &*finding : nullptr;
}

/// Options of `opscope report` for a view, with the steps and the kind that the user has chosen.
/// They can be pasted into a shell, and belong at the end of a piece of advice.
std::string view_options(const analysis::ReportOptions& chosen, std::string_view view,
                         const std::optional<std::string>& module = {});

}  // namespace opscope::findings
