// Pairs the issue of each collective with its end, and works out how long its thread waited for it.
// Where collectives were not recorded as such, it infers them from their ranges and kernels.
#pragma once

#include <map>
#include <unordered_map>

#include "model/observer.h"

namespace opscope::attribution {

/// Call it in time order. Each function appends to `out` the collectives that have ended.
class CollectiveTracker {
 public:
  explicit CollectiveTracker(const Process& process)
      : process_(process), has_groups_(process.has_groups()) {}

  /// The event has its thread's step and context.
  void begin(Event event, bool reported, Batch& out);
  /// Of the thread that issued the collective with this key, if that is open.
  [[nodiscard]] std::optional<uint32_t> thread_of(uint64_t key) const;
  /// `idle_since_ns` counts for a bucket of DDP's, whose wait has no record.
  void end(const Event& event, std::optional<int64_t> idle_since_ns, Batch& out);
  void wait(const Event& event, Batch& out);
  /// The pass has waited for its buckets, though the backend may be slow to record their ends.
  void end_backward(uint32_t thread, int64_t idle_since_ns, int64_t now_ns);
  /// A runtime call, which may launch the kernel of the collective that its thread is issuing.
  void note_launch(const Event& call);

  /// Puts a collective behind each range and kernel of one.
  void infer(Batch& out);
  void finish(int64_t now_ns, Batch& out);
  [[nodiscard]] bool awaits_reported() const;

 private:
  struct OpenCollective {
    Event event = {};
    std::shared_ptr<const Signature> signature;
    bool reported = false;
    bool has_end = false;  // Its thread has waited for it, and only its state is still to come.
  };
  using OpenCollectives = std::map<uint64_t, OpenCollective>;

  struct Issuer {
    std::optional<int64_t> waits_since_ns;
    int64_t exposed_until_ns = INT64_MIN;
    uint64_t issuing = 0;  // The key, while the call has not returned.
  };

  void set_end(Event& event, int64_t now_ns, std::optional<int64_t> idle_since_ns);
  void close(OpenCollectives::iterator open, CollectiveState state, int64_t now_ns,
             std::optional<int64_t> idle_since_ns, Batch& out);
  bool is_collective(const Event& event);
  void add_collective_of(const Event& event, Batch& out);
  const Signature* inferred_signature(const Event& event, Batch& out);

  const Process& process_;
  bool has_groups_;
  OpenCollectives open_;                              // By key.
  std::unordered_map<uint64_t, uint64_t> by_launch_;  // Their keys, by correlation.
  std::map<uint32_t, Issuer> issuers_;
  std::vector<uint8_t> name_bits_;  // By name.
  std::map<CollectiveType, std::shared_ptr<const Signature>> inferred_;
};

}  // namespace opscope::attribution
