#include "attribution/collective_tracker.h"

#include <utility>

#include "attribution/tensor_sizes.h"
#include "model/collectives.h"

namespace opscope::attribution {
namespace {

// Bounds memory where a program never waits for what it sends.
constexpr size_t kMostOpenCollectives = 4096;

}  // namespace

void CollectiveTracker::begin(Event event, bool reported, Batch& out) {
  if (open_.size() == kMostOpenCollectives)
    close(open_.begin(), CollectiveState::kIssued, 0, {}, out);
  event.kind = EventKind::kCollective;
  event.collective.issued_ns = event.start_ns;
  if (event.collective.is_on_device) issuers_[event.thread].issuing = event.correlation;
  open_[event.correlation] = {event, event.signature->shared_from_this(), reported};
}

std::optional<uint32_t> CollectiveTracker::thread_of(uint64_t key) const {
  const auto open = open_.find(key);
  return open != open_.end() ? std::optional(open->second.event.thread) : std::nullopt;
}

void CollectiveTracker::set_end(Event& event, int64_t now_ns,
                                std::optional<int64_t> idle_since_ns) {
  Issuer& issuer = issuers_[event.thread];
  Event::Collective& own = event.collective;
  event.end_ns = std::max(event.start_ns, now_ns);
  if (issuer.waits_since_ns) idle_since_ns = issuer.waits_since_ns;
  if (own.is_synchronous) idle_since_ns = event.start_ns;
  own.is_awaited = idle_since_ns.has_value();
  if (idle_since_ns && !own.is_on_device && own.state != CollectiveState::kIssued) {
    // A wait for several at once is divided among them.
    const int64_t since_ns = std::max({*idle_since_ns, event.start_ns, issuer.exposed_until_ns});
    own.exposed_ns = std::max<int64_t>(0, event.end_ns - since_ns);
    issuer.exposed_until_ns = event.end_ns;
  }
}

void CollectiveTracker::close(OpenCollectives::iterator open, CollectiveState state, int64_t now_ns,
                              std::optional<int64_t> idle_since_ns, Batch& out) {
  auto [event, signature, reported, has_end] = std::move(open->second);
  open_.erase(open);
  event.collective.state = state;
  if (!has_end) set_end(event, now_ns, idle_since_ns);
  if (!reported) return;
  out.events.push_back(event);
  out.signatures.push_back(std::move(signature));
}

void CollectiveTracker::end(const Event& event, std::optional<int64_t> idle_since_ns, Batch& out) {
  const auto open = open_.find(event.correlation);
  if (open == open_.end()) return;
  Event::Collective& own = open->second.event.collective;
  issuers_[open->second.event.thread].issuing = 0;
  if (event.collective.state != CollectiveState::kIssued) {
    close(open, event.collective.state, event.start_ns,
          own.bucket_plus_one != 0 ? idle_since_ns : std::nullopt, out);
  } else if (own.is_on_device ? !process_.has_devices : event.collective.work == 0) {
    close(open, CollectiveState::kIssued, 0, {}, out);
  } else if (!own.is_on_device) {
    own.work = event.collective.work;
  }
}

void CollectiveTracker::wait(const Event& event, Batch& out) {
  Issuer& issuer = issuers_[event.thread];
  if (event.collective.is_synchronous) {
    issuer.waits_since_ns = event.start_ns;
    return;
  }
  // An address comes back once its Work has been freed, so the latest one is meant.
  const auto open = std::find_if(open_.rbegin(), open_.rend(), [&event](const auto& it) {
    return event.collective.work != 0 && it.second.event.collective.work == event.collective.work;
  });
  if (open != open_.rend())
    close(std::prev(open.base()), event.collective.state, event.start_ns, {}, out);
  issuer.waits_since_ns.reset();
}

void CollectiveTracker::end_backward(uint32_t thread, int64_t idle_since_ns, int64_t now_ns) {
  for (auto& [key, open] : open_) {
    const Event::Collective& own = open.event.collective;
    if (open.event.thread == thread && own.bucket_plus_one != 0 && !own.is_on_device &&
        !std::exchange(open.has_end, true)) {
      set_end(open.event, now_ns, idle_since_ns);
    }
  }
}

void CollectiveTracker::note_launch(const Event& call) {
  if (open_.empty() || call.correlation == 0) return;
  if (by_launch_.size() > 16 * kMostOpenCollectives) {
    std::erase_if(by_launch_, [this](const auto& it) { return !open_.contains(it.second); });
  }
  if (const uint64_t key = issuers_[call.thread].issuing) by_launch_[call.correlation] = key;
}

bool CollectiveTracker::is_collective(const Event& event) {
  enum : uint8_t { kKnown = 1, kRange = 2, kKernel = 4 };
  if (event.kind != EventKind::kKernel && (event.kind != EventKind::kScope || has_groups_))
    return false;
  if (event.id >= name_bits_.size()) name_bits_.resize(event.id + 1);
  uint8_t& bits = name_bits_[event.id];
  if (bits == 0) {
    const std::string& name = process_.names[event.id];
    bits = kKnown | (is_cpu_collective(name) ? kRange : 0) |
           (is_communication_kernel(name) ? kKernel : 0);
  }
  return (bits & (event.kind == EventKind::kKernel ? kKernel : kRange)) != 0;
}

const Signature* CollectiveTracker::inferred_signature(const Event& event, Batch& out) {
  if (event.signature != nullptr && event.signature->collective) return event.signature;
  // NCCL's kernels for all-to-all are those for sends and receives.
  const bool has_range =
      event.is_work() && process_.names[event.work.innermost].starts_with("nccl:");
  CollectiveType type{collective_kind(process_.names[has_range ? event.work.innermost : event.id])};
  if (type.kind == "all_reduce" || type.kind == "broadcast") {
    const Arguments arguments =
        event.signature != nullptr ? event.signature->arguments : Arguments();
    const double elements = product_of(sizes_at(arguments, 0));
    if (!sizes_at(arguments, 0).empty() && elements < 0x1p40) {
      type.dtype = arguments.front().tensors.front().dtype;
      if (const int64_t size = element_size(type.dtype))
        type.bytes = static_cast<int64_t>(elements) * size;
    }
  }
  std::shared_ptr<const Signature>& known = inferred_[type];
  if (!known) {
    auto made = std::make_shared<Signature>();
    made->collective = std::move(type);
    known = std::move(made);
  }
  return out.signatures.emplace_back(known).get();
}

void CollectiveTracker::add_collective_of(const Event& event, Batch& out) {
  const bool is_kernel = event.is_work();
  const auto launch = by_launch_.find(event.correlation);
  if (const auto open =
          is_kernel && launch != by_launch_.end() ? open_.find(launch->second) : open_.end();
      open != open_.end()) {
    open->second.event.start_ns = event.start_ns;
    open->second.event.collective.device = event.work.device;
    return close(open, CollectiveState::kFinished, event.end_ns, {}, out);
  }
  if (has_groups_ && process_.names[event.id].find("ccl") != std::string::npos) return;
  Event inferred = event;
  inferred.kind = EventKind::kCollective;
  inferred.has_launch = false;
  inferred.flops = 0;
  inferred.signature = inferred_signature(event, out);
  inferred.collective = {
      .issued_ns = event.has_launch ? event.work.launch_start_ns : event.start_ns,
      .device = is_kernel ? event.work.device : 0,
      .is_on_device = is_kernel,
      .is_inferred = true};
  out.events.push_back(inferred);
}

void CollectiveTracker::infer(Batch& out) {
  const auto first =
      std::ranges::find_if(out.events, [this](const Event& it) { return is_collective(it); });
  if (first == out.events.end()) return;
  const std::vector<Event> rest(first, out.events.end());
  out.events.erase(first, out.events.end());
  for (const Event& event : rest) {
    out.events.push_back(event);
    if (is_collective(event)) add_collective_of(event, out);
  }
}

void CollectiveTracker::finish(int64_t now_ns, Batch& out) {
  while (!open_.empty()) {
    // A device's last records may never have been written.
    const bool is_known = !open_.begin()->second.event.collective.is_on_device;
    close(open_.begin(), is_known ? CollectiveState::kUnfinished : CollectiveState::kIssued,
          is_known ? now_ns : 0, {}, out);
  }
}

bool CollectiveTracker::awaits_reported() const {
  return std::ranges::any_of(open_, [](const auto& it) { return it.second.reported; });
}

}  // namespace opscope::attribution
