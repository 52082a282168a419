// What a finding and a view both say. Each sentence is in the file of the rule that it belongs to.
#pragma once

#include "analysis/results.h"

namespace opscope::findings {

/// A module's path or a root's name, or else words in brackets, such as "(optimizer)".
inline std::string region_name(const analysis::CodeRegion& region) {
  constexpr std::array kNames = {"(before the recording)", "(data loading)", "(optimizer)",
                                 "(outside any module)"};
  if (region.kind != analysis::RegionKind::kModule) {
    return kNames.at(static_cast<size_t>(region.kind));
  }
  return region.path.empty() ? region.root : region.path;
}

/// ", and its workers were busy 40.0% of theirs", or nothing.
std::string describe_workers(const analysis::StepStats& steps);

/// "61.0% in decode (data.py:12) and 20.0% in resize (data.py:30), by 85 samples", for the largest
/// few. Empty if the samples are too few to tell.
std::string describe_functions(const analysis::FunctionTimes& times, size_t most);
/// " The workers spend 61.0% of their time in ...", or nothing.
std::string describe_loading(const analysis::FunctionCauses& causes);

inline constexpr std::string_view kGcAdvice =
    "Call gc.freeze() once the model is built, or gc.disable() and collect when it suits.";

inline constexpr const char* kGcFix = "gc.freeze()  # Once the model is built";

/// Empty unless the shape of an input caused the run.
std::string mark_dynamic_advice(const analysis::CompileRun& run);

/// "cpu" or "cuda:0".
std::string torch_device_name(int32_t device);
/// The device, and its process where there are several.
std::string describe_device(const analysis::MemoryStats& all, const analysis::DeviceMemory& memory);
std::string leak_allocator(const analysis::MemoryLeak& leak);
std::string describe_leak(const std::string& device, const analysis::MemoryLeak& leak);

/// "rank 1" or "process 12".
std::string rank_name(const analysis::RankTimes& rank);
std::string straggler_cause(const analysis::RankStats& stats, const analysis::Straggler& straggler);
std::string describe_straggler(const analysis::RankStats& stats,
                               const analysis::Straggler& straggler);

/// "all_reduce 12 of 4.00 MiB in group 0 (ranks 0-3)". The rank must have a collective.
std::string describe_last_collective(const analysis::RankEnding& rank);
std::string_view verdict_word(analysis::RankVerdict verdict);
/// Ranks that have the same verdict and collective, and unless they wait the same stack, with the
/// culprits first.
std::vector<std::vector<const analysis::RankEnding*>> fold_alike_ranks(
    const analysis::HangStats& stats);
/// "rank 3" or "ranks 0-2".
std::string name_ranks(const std::vector<const analysis::RankEnding*>& ranks);
std::string describe_hang(const analysis::HangStats& stats);

}  // namespace opscope::findings
