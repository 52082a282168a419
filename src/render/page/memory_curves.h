// Live bytes over time, thinned to what a chart can show without losing a peak.
#pragma once

#include <map>
#include <vector>

#include "views/handlers.h"
#include "views/view.h"

namespace opscope::render {

class MemoryCurves : public views::Handlers {
 public:
  void on_memory(const Event& change) override;
  void end_process(const Process& process) override;

  /// Those with the highest peaks. Each has a name, a bucket's width, and three numbers for each
  /// bucket that saw a change: its index, its highest value and its last.
  [[nodiscard]] views::Fields finish();

 private:
  struct Bucket {
    int64_t index;
    int64_t highest;
    int64_t last;
  };
  struct Curve {
    std::string process;
    int32_t device = kCpu;
    int64_t start_ns = 0;
    int64_t bucket_ns = 1;
    int64_t peak_bytes = 0;
    std::vector<Bucket> buckets;

    void add(const Bucket& bucket);
  };

  std::map<int32_t, Curve> by_device_;  // Of the current process.
  std::vector<Curve> curves_;
};

}  // namespace opscope::render
