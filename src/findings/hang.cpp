// Ranks wait in a collective that will not finish.
#include <fmt/format.h>

#include "findings/finding.h"
#include "findings/sentences.h"
#include "model/collectives.h"
#include "model/units.h"

namespace opscope::findings {
namespace {

using analysis::RankEnding;
using analysis::RankVerdict;

std::string describe_fate(const std::vector<const RankEnding*>& alike) {
  const RankEnding& rank = *alike.front();
  const std::string place =
      rank.stack.empty() ? "" : ", last seen at " + fmt::to_string(fmt::join(rank.stack, " > "));
  switch (rank.verdict) {
    case RankVerdict::kNeverArrived:
      return fmt::format("never arrived, and {} in step {}{}",
                         rank.state != ProcessState::kRunning ? "stayed"
                         : alike.size() == 1                  ? "is"
                                                              : "are",
                         rank.step, place);
    case RankVerdict::kDied:
      return fmt::format("died in step {}{}", rank.step, place);
    case RankVerdict::kExited:
      return fmt::format("exited in step {} without arriving", rank.step);
    case RankVerdict::kOtherCall:
      return fmt::format("disagreed with the group, and called {}{}",
                         describe_last_collective(rank), place);
    case RankVerdict::kOtherOrder:
      return fmt::format("had another order, and waited in {} for rank {}{}",
                         describe_last_collective(rank), rank.waits_for.value_or(0), place);
    default:
      return fmt::format("{} in {}{}",
                         rank.collective->state == CollectiveState::kFailed     ? "failed"
                         : rank.collective->state == CollectiveState::kTimedOut ? "timed out"
                                                                                : "waited",
                         describe_last_collective(rank),
                         rank.waits_for ? fmt::format(", for rank {}", *rank.waits_for) : "");
  }
}

}  // namespace

std::string_view verdict_word(RankVerdict verdict) {
  constexpr std::array kWords = {"",       "waiting",    "never arrived", "died",
                                 "exited", "other call", "other order"};
  return kWords.at(static_cast<size_t>(verdict));
}

std::string describe_last_collective(const RankEnding& rank) {
  const analysis::LastCollective& call = *rank.collective;
  const CollectiveType& group = *rank.group;
  return fmt::format(
      "{} {}{} {}", call.kind, call.sequence,
      call.bytes == 0
          ? ""
          : fmt::format(" of {} {}", format_bytes(static_cast<double>(call.bytes)), call.dtype),
      group.peer ? fmt::format("{} rank {}", call.kind == "send" ? "to" : "from", *group.peer)
                 : fmt::format("of ranks {}", describe_ranks(parse_ranks(group.ranks))));
}

std::vector<std::vector<const RankEnding*>> fold_alike_ranks(const analysis::HangStats& stats) {
  using Likeness = std::tuple<RankVerdict, ProcessState, CollectiveType, std::string, uint64_t,
                              int64_t, std::vector<std::string>>;
  std::map<Likeness, std::vector<const RankEnding*>> by_likeness;
  for (const RankEnding& rank : stats.ranks) {
    const analysis::LastCollective call =
        rank.collective != nullptr ? *rank.collective : analysis::LastCollective();
    by_likeness[{rank.verdict, rank.state, rank.group != nullptr ? *rank.group : CollectiveType(),
                 call.kind, call.sequence, call.bytes,
                 rank.verdict == RankVerdict::kWaiting ? std::vector<std::string>() : rank.stack}]
        .push_back(&rank);
  }
  std::vector<std::vector<const RankEnding*>> folded;
  folded.reserve(by_likeness.size());
  for (auto& entry : by_likeness) folded.push_back(std::move(entry.second));
  std::ranges::sort(folded, {}, [](const auto& it) {
    return std::tuple(!it.front()->is_culprit(), it.front()->verdict == RankVerdict::kUninvolved,
                      it.front()->rank);
  });
  return folded;
}

std::string name_ranks(const std::vector<const RankEnding*>& ranks) {
  std::vector<uint64_t> numbers(ranks.size());
  std::ranges::transform(ranks, numbers.begin(), &RankEnding::rank);
  return (ranks.size() == 1 ? "rank " : "ranks ") + describe_ranks(std::move(numbers));
}

std::string describe_hang(const analysis::HangStats& stats) {
  constexpr size_t kMostSentences = 4;
  std::vector<std::string> sentences;
  for (const auto& alike : fold_alike_ranks(stats)) {
    if (alike.front()->verdict == RankVerdict::kUninvolved || sentences.size() == kMostSentences)
      break;
    sentences.push_back(fmt::format("R{} {}.", name_ranks(alike).substr(1), describe_fate(alike)));
  }
  if (!stats.absent_ranks.empty()) {
    sentences.push_back(
        fmt::format("There is no trace of rank {}, so it may be the cause.",
                    describe_ranks({stats.absent_ranks.begin(), stats.absent_ranks.end()})));
  } else if (std::ranges::none_of(stats.ranks, &RankEnding::is_culprit)) {
    sentences.emplace_back("No rank stands out, so look at the network and the devices.");
  }
  return fmt::to_string(fmt::join(sentences, " "));
}

void find_hang(const analysis::Results& results, Findings& found) {
  const auto& stats = results.get<analysis::HangStats>();
  if (!stats.hangs()) return;
  const auto culprit = std::ranges::find_if(stats.ranks, &RankEnding::is_culprit);
  const int64_t waited_ns =
      std::ranges::max_element(stats.ranks, {}, &RankEnding::waited_ns)->waited_ns;
  found.push_back({"hang", "A collective did not finish. " + describe_hang(stats),
                   std::min(1.0, analysis::ratio(waited_ns, results.overview().wall_ns)),
                   "See where each rank stands with " + view_options(results.options, "hang"),
                   "hang", culprit != stats.ranks.end() ? std::to_string(culprit->rank) : ""});
}

}  // namespace opscope::findings
