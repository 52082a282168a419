// A traced function: for each call, decides whether to replay, to trace or to run eagerly.
#pragma once

#include "replay/trace_cache.h"
#include "replay/tracing_budget.h"

namespace opscope::replay {

class Function {
 public:
  struct FallbackCount {
    std::string reason;
    std::string source;
    uint64_t calls = 0;
  };
  /// A signature's graph.
  struct Graphs {
    graph::Graph shown;    // What replays run, with the types merged over similar signatures.
    graph::Graph forward;  // As traced, for export.
    Tensors inputs;
    size_t argument_count = 0;
    Tensors constants;
  };

  /// Throws std::invalid_argument for a wrong setting.
  explicit Function(TraceSettings settings);

  /// Any thread may call it.
  void call(FrontEndCall& call);
  /// Makes the call if its signature has not been traced. Throws GraphError if it runs eagerly.
  Graphs graphs_for(FrontEndCall& call);

  [[nodiscard]] uint64_t replays() const { return replays_; }
  [[nodiscard]] std::vector<FallbackCount> fallbacks() const;
  [[nodiscard]] size_t cached() const { return cache_.size(); }
  void clear() {
    cache_.clear();
    budget_.reset();
  }

 private:
  /// The entry that holds for a call, or what is known of why none does.
  struct CacheLookup {
    std::shared_ptr<CacheEntry> entry;
    Tensors inputs;
    const char* reason = "a new signature";
    int unused_traces = 0;
    bool is_retry = false;
    bool has_variants = false;
  };

  CacheLookup find(const CallSignature& signature);
  void trace(FrontEndCall& call, const CacheLookup& found);
  void replay(FrontEndCall& call, const CacheLookup& found);
  void check(FrontEndCall& call, const CacheLookup& found, RunState& run);
  void handle_guard_failure(FrontEndCall& call, const CacheLookup& found, const graph::Node& guard);
  void run_eagerly(FrontEndCall& call, const FallbackReason& why);
  void count_fallback(const FallbackReason& why);

  std::shared_ptr<const TraceSettings> settings_;
  TraceCache cache_;
  TracingBudget budget_;
  std::atomic<uint64_t> replays_ = 0;
  mutable std::mutex mutex_;
  std::vector<FallbackCount> fallbacks_;
};

}  // namespace opscope::replay
