// A traced function: for each call, decides whether to replay, to trace or to run eagerly.
#pragma once

#include "replay/cache.h"

namespace opscope::replay {

class Function {
 public:
  struct Fallback {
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
  explicit Function(Settings settings);

  /// Any thread may call it.
  void call(Call& call);
  /// Makes the call if its signature has not been traced. Throws GraphError if it runs eagerly.
  Graphs graphs_for(Call& call);

  [[nodiscard]] uint64_t replays() const { return replays_; }
  [[nodiscard]] std::vector<Fallback> fallbacks() const;
  [[nodiscard]] size_t cached() const { return cache_.size(); }
  void clear() { cache_.clear(); }

 private:
  /// The entry that holds for a call, or what is known of why none does.
  struct Found {
    std::shared_ptr<Entry> entry;
    Tensors inputs;
    const char* reason = "a new signature";
    int fruitless_traces = 0;
    bool is_retry = false;
  };

  Found find(const Signature& signature);
  void trace(Call& call, const Found& found);
  void replay(Call& call, const Found& found);
  void check(Call& call, const Found& found, Run& run);
  void recover(Call& call, const Found& found, const graph::Node& guard);
  void run_eagerly(Call& call, const Refusal& why);
  void note(const Refusal& why);

  std::shared_ptr<const Settings> settings_;
  Cache cache_;
  std::atomic<uint64_t> replays_ = 0;
  mutable std::mutex mutex_;
  std::vector<Fallback> fallbacks_;
};

}  // namespace opscope::replay
