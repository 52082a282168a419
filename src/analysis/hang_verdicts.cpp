// The part of HangStats that follows who waits for whom, in time that is linear in the ranks.
#include <chrono>

#include "analysis/hang.h"
#include "model/collectives.h"

namespace opscope::analysis {
namespace {

// A wait is a hang once it has lasted this long, and for three steps.
constexpr int64_t kShortestHangNs = 1'000'000'000;
// A process that is sampled leaves a record more often than this.
constexpr int64_t kLongestSilenceNs = 2'000'000'000;

bool has_failed(const LastCollective& call) {
  return call.state == CollectiveState::kFailed || call.state == CollectiveState::kTimedOut;
}

/// What all ranks must agree on. The others may have other sizes on each rank.
auto agreed_part(const LastCollective& call) {
  const bool has_one_size =
      call.kind != "all_to_all" && call.kind != "gather" && call.kind != "scatter";
  return std::tuple(call.kind, call.dtype, has_one_size ? call.bytes : 0);
}

class HangSolver {
 public:
  explicit HangSolver(HangStats& stats) : stats_(stats) {
    for (RankEnding& rank : stats.ranks) by_rank_[rank.rank] = &rank;
  }

  void solve() {
    for (RankEnding& rank : stats_.ranks) find_wait(rank);
    for (RankEnding& rank : stats_.ranks) {
      if (rank.verdict == RankVerdict::kWaiting)
        waiters_[*rank.group][rank.collective->sequence].push_back(&rank);
    }
    has_timeout_ = std::ranges::any_of(stats_.ranks, [](const RankEnding& it) {
      return it.verdict == RankVerdict::kWaiting &&
             it.collective->state == CollectiveState::kTimedOut;
    });
    for (const auto& [group, by_sequence] : waiters_) {
      if (group.kind.empty() && blame_other_calls(group)) continue;
      for (const auto& [sequence, waiters] : by_sequence) blame_missing(group, sequence, waiters);
    }
    if (std::ranges::none_of(stats_.ranks, &RankEnding::is_culprit)) blame_cycles();
  }

 private:
  using Ranks = std::vector<RankEnding*>;

  static const std::vector<LastCollective>& series_of(const RankEnding& rank,
                                                      const CollectiveType& group) {
    static const std::vector<LastCollective> none;
    const auto found = rank.series.find(group);
    return found != rank.series.end() ? found->second : none;
  }

  static uint64_t last_sequence(const RankEnding& rank, const CollectiveType& group) {
    const std::vector<LastCollective>& calls = series_of(rank, group);
    return calls.empty() ? 0 : calls.back().sequence;
  }

  const Ranks& members_of(const CollectiveType& group) {
    const auto [found, is_new] = members_.try_emplace(group);
    if (!is_new) return found->second;
    for (const uint64_t rank : group.peer ? std::vector{*group.peer} : parse_ranks(group.ranks)) {
      const auto member = by_rank_.find(rank);
      if (member != by_rank_.end()) {
        found->second.push_back(member->second);
      } else {
        absent_[group].push_back(rank);
      }
    }
    return found->second;
  }

  /// The last that every member has issued.
  uint64_t common_sequence(const CollectiveType& group) {
    const auto [found, is_new] = common_sequences_.try_emplace(group, UINT64_MAX);
    for (const RankEnding* member : is_new ? members_of(group) : Ranks()) {
      found->second = std::min(found->second, last_sequence(*member, group));
    }
    return found->second;
  }

  bool is_open(const RankEnding& rank, const CollectiveType& group, const LastCollective& call) {
    if (call.state == CollectiveState::kFinished) return false;
    if (call.state == CollectiveState::kIssued)
      return group.kind.empty() && call.sequence > common_sequence(group);
    return has_failed(call) ||
           (rank.state != ProcessState::kStopped && (group.kind.empty() || call.is_awaited));
  }

  void find_wait(RankEnding& rank) {
    bool waits = false;
    for (const auto& [group, calls] : rank.series) {
      // What has finished later shows that the rank got past an earlier failure.
      auto first_open = calls.end();
      while (first_open != calls.begin() && is_open(rank, group, first_open[-1])) --first_open;
      const bool has_open = first_open != calls.end();
      const LastCollective& call = has_open ? *first_open : calls.back();
      const bool is_better = rank.collective == nullptr ||
                             (has_open ? !waits || call.issued_ns < rank.collective->issued_ns
                                       : !waits && call.issued_ns > rank.collective->issued_ns);
      if (!is_better) continue;
      rank.group = &group;
      rank.collective = &call;
      waits = has_open;
    }
    if (!waits || !rank.is_recording) return;
    const LastCollective& call = *rank.collective;
    const bool is_timed = rank.is_sampled || rank.state == ProcessState::kRunning;
    const int64_t until_ns =
        !rank.is_sampled && rank.state == ProcessState::kRunning ? now_unix_ns_ : rank.end_unix_ns;
    rank.waited_ns = has_failed(call) ? call.duration_ns : until_ns - call.issued_ns;
    if (has_failed(call) || !is_timed ||
        rank.waited_ns >= std::max(kShortestHangNs, 3 * rank.mean_step_ns)) {
      rank.verdict = RankVerdict::kWaiting;
    }
  }

  /// At the first sequence number where the members differ, all but a majority are to blame.
  bool blame_other_calls(const CollectiveType& group) {
    using Agreed = decltype(agreed_part({}));
    std::map<uint64_t, std::map<Agreed, std::vector<std::pair<RankEnding*, const LastCollective*>>>>
        calls;
    for (RankEnding* member : members_of(group)) {
      for (const LastCollective& call : series_of(*member, group)) {
        calls[call.sequence][agreed_part(call)].emplace_back(member, &call);
      }
    }
    const auto differing =
        std::ranges::find_if(calls, [](auto& it) { return it.second.size() > 1; });
    if (differing == calls.end()) return false;
    size_t issuers = 0;
    for (const auto& entry : differing->second) issuers += entry.second.size();
    for (const auto& [agreed, alike] : differing->second) {
      for (const auto& [member, call] : alike) {
        member->verdict =
            2 * alike.size() > issuers ? RankVerdict::kWaiting : RankVerdict::kOtherCall;
        member->group = &member->series.find(group)->first;
        member->collective = call;
      }
    }
    return true;
  }

  /// Of one that is waited for and does not wait.
  [[nodiscard]] RankVerdict verdict_of(const RankEnding& rank, const RankEnding& waiter) const {
    if (rank.state == ProcessState::kRunning) return RankVerdict::kNeverArrived;
    // A launcher kills the rest once one has timed out, and a scheduler kills them all at once.
    const bool has_outlived_wait =
        waiter.state != ProcessState::kRunning &&
        (has_failed(*waiter.collective) ? has_timeout_ : true) &&
        (!rank.is_sampled ||
         rank.end_unix_ns > waiter.collective->issued_ns + waiter.waited_ns - kLongestSilenceNs);
    if (has_outlived_wait) return RankVerdict::kNeverArrived;
    return rank.state == ProcessState::kStopped ? RankVerdict::kExited : RankVerdict::kDied;
  }

  void blame_missing(const CollectiveType& group, uint64_t sequence, const Ranks& waiters) {
    Ranks missing;
    for (RankEnding* member : members_of(group)) {
      if (group.peer || (group.kind.empty() && last_sequence(*member, group) < sequence))
        missing.push_back(member);
    }
    // All have come, so it may have lost one on the way.
    const bool is_within = missing.empty();
    for (RankEnding* member : is_within ? members_of(group) : Ranks()) {
      const bool has_gone = member->state == ProcessState::kAbrupt &&
                            (member->collective == nullptr || !has_failed(*member->collective));
      if (has_gone && is_outlived(*member)) missing.push_back(member);
    }
    for (RankEnding* member : missing) {
      if (is_within) {
        member->verdict = RankVerdict::kDied;
      } else if (member->verdict == RankVerdict::kUninvolved && member->is_recording) {
        member->verdict = verdict_of(*member, *waiters.front());
      }
    }
    if (missing.empty()) stats_.absent_ranks.insert(absent_[group].begin(), absent_[group].end());
    for (RankEnding* waiter : missing.empty() ? Ranks() : waiters) {
      if (waiter != missing.front()) waiter->waits_for = missing.front()->rank;
    }
  }

  bool is_outlived(const RankEnding& rank) {
    if (!latest_ns_) {
      latest_ns_ = INT64_MIN;
      for (const RankEnding& it : stats_.ranks) {
        const bool has_noticed =
            it.verdict == RankVerdict::kWaiting && it.collective->state == CollectiveState::kFailed;
        const bool lives_on = it.state == ProcessState::kRunning || (has_noticed && !has_timeout_);
        latest_ns_ = std::max(*latest_ns_, lives_on ? INT64_MAX : it.end_unix_ns);
      }
    }
    return *latest_ns_ == INT64_MAX ||
           (rank.is_sampled && rank.end_unix_ns + kLongestSilenceNs < *latest_ns_);
  }

  void blame_cycles() {
    std::map<uint64_t, uint64_t> walks;  // By rank: the one from which it was first reached.
    for (const RankEnding& first : stats_.ranks) {
      std::optional<uint64_t> at = first.rank;
      while (at && walks.try_emplace(*at, first.rank).second) at = by_rank_.at(*at)->waits_for;
      if (!at || walks.at(*at) != first.rank) continue;
      for (RankEnding* rank = by_rank_.at(*at);
           rank->verdict == RankVerdict::kWaiting && rank->waits_for;
           rank = by_rank_.at(*rank->waits_for)) {
        rank->verdict = RankVerdict::kOtherOrder;
      }
    }
  }

  HangStats& stats_;
  int64_t now_unix_ns_ =
      std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  std::map<uint64_t, RankEnding*> by_rank_;
  std::map<CollectiveType, Ranks> members_;
  std::map<CollectiveType, std::vector<uint64_t>> absent_;
  std::map<CollectiveType, uint64_t> common_sequences_;
  std::map<CollectiveType, std::map<uint64_t, Ranks>> waiters_;  // By sequence number.
  bool has_timeout_ = false;
  std::optional<int64_t> latest_ns_;  // Until when any rank has lived.
};

}  // namespace

void HangStats::finalize(const ReportOptions& /*options*/) {
  // A launcher may have started a rank again, and a rank's children inherit its number.
  std::ranges::sort(ranks, {}, [](const RankEnding& it) {
    return std::tuple(it.rank, it.series.empty(), -it.end_unix_ns);
  });
  const auto is_same_rank = [](auto& a, auto& b) { return a.rank == b.rank; };
  ranks.erase(std::unique(ranks.begin(), ranks.end(), is_same_rank), ranks.end());
  HangSolver(*this).solve();
}

}  // namespace opscope::analysis
