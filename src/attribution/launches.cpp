#include "attribution/launches.h"

#include <algorithm>
#include <array>

namespace opscope::attribution {
namespace {

// A driver blocks the CPU once about a thousand launches are queued on a stream, so work starts
// well within this many calls of its own.
constexpr size_t kGenerationCalls = size_t{1} << 15U;
constexpr size_t kLaunchSlots = 2 * kGenerationCalls;

constexpr int64_t kLongestSkewNs = 1'000'000'000;
constexpr size_t kMostWaiting = size_t{1} << 14U;

size_t slot_of(uint64_t correlation) {
  return (correlation * 0x9e3779b97f4a7c15U >> 32U) % kLaunchSlots;
}

}  // namespace

const Launches::Entry* Launches::find(uint64_t correlation) const {
  const auto find_in = [&](const auto& entries, const auto& index) -> const Entry* {
    if (entries.empty()) return nullptr;
    for (size_t slot = slot_of(correlation); index[slot] != 0; slot = (slot + 1) % kLaunchSlots) {
      if (entries[index[slot] - 1].correlation == correlation) return &entries[index[slot] - 1];
    }
    return nullptr;
  };
  const Entry* entry = find_in(newer_, newer_index_);
  return entry != nullptr ? entry : find_in(older_, older_index_);
}

void Launches::remember(const Entry& entry) {
  if (newer_.empty() || newer_.size() == kGenerationCalls) {
    newer_.swap(older_);
    newer_index_.swap(older_index_);
    newer_.clear();
    newer_.reserve(kGenerationCalls);
    newer_index_.assign(kLaunchSlots, 0);
  }
  size_t slot = slot_of(entry.correlation);
  for (; newer_index_[slot] != 0; slot = (slot + 1) % kLaunchSlots) {
    const Entry& known = newer_[newer_index_[slot] - 1];
    if (known.correlation != entry.correlation) continue;
    // The driver call that a runtime call makes has the same number.
    if (entry.launch.start_ns < known.launch.end_ns) return;
    break;
  }
  newer_.push_back(entry);
  newer_index_[slot] = static_cast<uint32_t>(newer_.size());
}

// A loop that polls would otherwise push out the launches whose work it waits for.
bool Launches::may_launch(NameIndex name) {
  if (name >= may_launch_.size()) may_launch_.resize(name + 1);
  std::optional<bool>& known = may_launch_[name];
  if (!known) {
    constexpr std::array kQuestions = {"Query", "Get", "IsCapturing", "Occupancy", "PeekAt"};
    known = std::none_of(kQuestions.begin(), kQuestions.end(), [&](const char* word) {
      return process_.names[name].find(word) != std::string::npos;
    });
  }
  return known.value_or(true);
}

void Launches::call(const Attributor::Thread& thread, NameIndex name, uint64_t correlation,
                    int64_t start_ns, int64_t end_ns) {
  const Whereabouts from = Attributor::whereabouts(thread);
  if (attributor_.is_reporting()) {
    Span span{SpanKind::kRuntime, from.direction, name,  from.context,
              from.thread,        start_ns,       end_ns};
    span.outermost = from.outermost;
    span.source = from.source;
    span.activity = from.activity;
    span.correlation = correlation;
    observer_.on_span(span);
  }
  if (correlation == 0 || !may_launch(name)) return;
  remember({correlation,
            {from, name, attributor_.step(), start_ns, end_ns},
            attributor_.is_reporting()});
  if (!waiting_.empty()) send_waiting(start_ns);
}

void Launches::send(DeviceWork work, const Entry* entry, bool reported) {
  if (!(entry != nullptr ? entry->reported : reported)) return;
  if (entry != nullptr) {
    work.launch = entry->launch;
  } else {
    ++process_.lost["work_without_launch"];
  }
  observer_.on_work(work);
}

void Launches::send_waiting(int64_t now_ns) {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const auto& [work, reported] = waiting_.front();
    const Entry* entry = find(work.correlation);
    if (entry == nullptr && work.correlation != 0 && waiting_.size() < kMostWaiting &&
        now_ns - kLongestSkewNs < work.start_ns) {
      return;
    }
    send(work, entry, reported);
  }
}

void Launches::start(const DeviceWork& work) {
  if (const Entry* entry = waiting_.empty() ? find(work.correlation) : nullptr) {
    send(work, entry, false);
    return;
  }
  waiting_.push_back({work, attributor_.is_reporting()});
  send_waiting(work.start_ns);
}

void Launches::finish() { send_waiting(INT64_MAX); }

}  // namespace opscope::attribution
