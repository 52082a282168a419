#include "import/native/collectives.h"

#include "model/collectives.h"

namespace opscope::native {

static_assert(static_cast<int>(CollectiveState::kIssued) ==
              static_cast<int>(format::CollectiveOutcome::kIssued));

CollectiveDecoder::CollectiveDecoder(const Recording& recording) : recording_(recording) {
  for (const Settings& it : recording.process.settings) {
    if (it.text("subject") == "group")
      groups_[it.text("name")] = {it.text("ranks"), parse_ranks(it.text("ranks"))};
  }
}

CollectiveType CollectiveDecoder::type_of(const format::CollectiveRecord& record) const {
  constexpr uint64_t kMostBytes = uint64_t{1} << 44U;
  const auto text = [this](uint64_t id) {
    return recording_.process.names[recording_.names.find(id)];
  };
  CollectiveType type{collective_kind(text(record.name)),
                      text(record.group),
                      {},
                      dtype_of_scalar_type(text(record.dtype)),
                      static_cast<int64_t>(std::min<uint64_t>(record.bytes, kMostBytes))};
  const auto group = groups_.find(type.group);
  if (group == groups_.end()) return type;
  type.ranks = group->second.ranks;
  const uint64_t peer = (record.peer_and_flags >> format::kCollectiveFlagBits) - 1;
  if (peer < group->second.members.size()) type.peer = group->second.members[peer];
  return type;
}

void CollectiveDecoder::add(const format::DecodedRecord& record, uint32_t thread, int64_t now_ns,
                            uint64_t& last_serial, Batch& out) {
  constexpr size_t kMostSignatures = 1024;
  const auto state_of = [](uint64_t outcome) {
    return static_cast<CollectiveState>(
        std::min(outcome, static_cast<uint64_t>(CollectiveState::kIssued)));
  };
  if (record.is(format::ExtensionType::kCollectiveWait)) {
    const auto [work, outcome_plus_one] = record.as<format::CollectiveWaitRecord>();
    out.add(EventKind::kCollectiveWait, thread, now_ns).collective = {
        .work = work,
        .state = state_of(outcome_plus_one - 1),
        .is_synchronous = outcome_plus_one == 0};
    return;
  }
  if (record.is(format::ExtensionType::kCollectiveEnd)) {
    const auto [key, outcome, work] = record.as<format::CollectiveEndRecord>();
    Event& end = out.add(EventKind::kCollectiveEnd, thread, now_ns);
    end.correlation = key;
    end.collective = {.work = work, .state = state_of(outcome)};
    return;
  }
  const auto call = record.as<format::CollectiveRecord>();
  if (signatures_.size() == kMostSignatures) signatures_.clear();
  auto& known = signatures_[{call.name, call.group, call.bytes, call.dtype, call.peer_and_flags}];
  if (!known) {
    auto made = std::make_shared<Signature>();
    made->serial = ++last_serial;
    made->collective = type_of(call);
    known = std::move(made);
  }
  Event& begin = out.add(EventKind::kCollectiveBegin, thread, now_ns);
  begin.id = recording_.names.find(call.name);
  begin.signature = out.signatures.emplace_back(known).get();
  begin.correlation = call.key;
  begin.collective = {.sequence = call.sequence,
                      .is_synchronous = (call.peer_and_flags & format::kSynchronous) != 0,
                      .is_on_device = (call.peer_and_flags & format::kOnDevice) != 0};
}

}  // namespace opscope::native
