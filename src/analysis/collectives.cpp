#include "analysis/collectives.h"

#include "analysis/times.h"
#include "model/collectives.h"

namespace opscope::analysis {
namespace {

class CollectiveAnalysis : public AnalysisOf<CollectiveAnalysis, CollectiveStats> {
 public:
  using AnalysisOf::AnalysisOf;

  void on_collective(const Event& event) {
    const CollectiveType& type = *event.signature->collective;
    const Event::Collective& own = event.collective;
    Series& series = series_[{type.kind, type.group, type.ranks, {}, {}, type.peer}];
    const bool is_timed = own.state == CollectiveState::kFinished;
    if (std::exchange(series.step, event.step) != event.step) series.in_step = 0;
    series.sums.calls.push_back({own.sequence != 0 ? 0 : event.step,
                                 own.sequence != 0 ? own.sequence : ++series.in_step,
                                 event.end_ns + process().unix_offset_ns,
                                 is_timed ? event.duration_ns() : -1, type.bytes.value_or(-1)});
    if (!is_timed) return;
    series.purposes_ns[{event.context, own.bucket_plus_one}] += event.duration_ns();
    if (!own.is_on_device) {
      series.sums.exposed_ns += own.exposed_ns;
      series.sums.knows_exposure &= !own.is_inferred;
      return;
    }
    Device& device = devices_[own.device];
    series.sums.exposed_ns +=
        event.end_ns - std::clamp(device.compute.until_ns, event.start_ns, event.end_ns);
    device.running.emplace_back(event.end_ns, &series.sums);
  }

  // Work comes in the order of its starts, and a collective right behind its kernel.
  void on_work(const Event& work) {
    if (work.kind != EventKind::kKernel || communication_.of(process(), work.id)) return;
    Device& device = devices_[work.work.device];
    const int64_t from_ns = std::max(work.start_ns, device.compute.until_ns);
    device.compute.add(work);
    std::erase_if(device.running, [from_ns](const auto& it) { return it.first <= from_ns; });
    for (const auto& [end_ns, sums] : device.running) {
      sums->exposed_ns -= std::max<int64_t>(0, std::min(end_ns, work.end_ns) - from_ns);
    }
  }

  void finish(const ModuleTree& tree) override {
    if (series_.empty()) return;
    RankCollectives& rank =
        result_.processes.emplace_back(RankCollectives{process().window(), {}, process().host});
    for (auto& [type, series] : series_) {
      for (const auto& [purpose, ns] : series.purposes_ns) {
        const auto [context, bucket_plus_one] = purpose;
        series.sums
            .purposes_ns[bucket_plus_one != 0 ? "bucket " + std::to_string(bucket_plus_one - 1)
                                              : tree.short_label(tree.node_of(context))] += ns;
      }
      rank.by_type[type] = std::move(series.sums);
    }
  }

 private:
  struct Series {
    CollectiveCalls sums;
    std::map<std::pair<ContextIndex, uint32_t>, int64_t> purposes_ns;
    uint64_t step = 0;
    uint64_t in_step = 0;
  };

  struct Device {
    BusyTime compute;
    std::vector<std::pair<int64_t, CollectiveCalls*>> running;  // With their ends.
  };

  std::map<CollectiveType, Series> series_;
  std::map<uint32_t, Device> devices_;
  NameClassifier<bool> communication_{is_communication_kernel};
};

}  // namespace

std::unique_ptr<Analysis> make_analysis(CollectiveStats& result, const ReportOptions& options) {
  return std::make_unique<CollectiveAnalysis>(result, options);
}

}  // namespace opscope::analysis
