#include "analysis/roofline.h"

#include <climits>
#include <cmath>

#include "analysis/pattern_matchers.h"
#include "attribution/bytes.h"
#include "attribution/flops.h"

namespace opscope::analysis {
namespace {

class RooflineAnalysis : public AnalysisOf<RooflineAnalysis, RooflineStats> {
 public:
  using AnalysisOf::AnalysisOf;

  // Calls end from the inside out, and only the outer one tells whether those in it count.
  void on_span(const Event& span) {
    constexpr size_t kMostPending = 4096;
    if (!span.is_call() || span.kind == EventKind::kScope || process().level < Level::kShapes)
      return;
    std::vector<EndedCall>& pending = pending_[span.thread];
    if (span.kind == EventKind::kOperator && span.activity != Activity::kData) add(span, pending);
    if (span.outermost == 0 || pending.size() >= kMostPending) flush(pending);
  }

  void on_work(const Event& work) {
    result_.has_device_work = true;
    const CallRole role = work_roles_.of(process(), work.id);
    result_.has_tf32 |= role == CallRole::kTf32Kernel;
    const NameIndex id = work.work.with_flops != 0 ? work.work.with_flops : work.work.innermost;
    if (id == 0 || process().level < Level::kShapes) return;
    Site& site = sites_[{work.context, id}];
    site.device_ns += static_cast<double>(work.duration_ns());
    site.has_transfers |= role == CallRole::kPageableCopy || role == CallRole::kOtherTransfer;
  }

  void finish(const ModuleTree& tree) override {
    for (auto& entry : pending_) flush(entry.second);
    const std::vector<bool> is_wanted = tree.contexts_in(options_.module);
    std::vector<RooflineWork> by_context;
    for (auto& [key, site] : sites_) {
      RooflineWork& work = site.work;
      if (!is_wanted[key.first] || (result_.has_device_work && site.device_ns == 0)) continue;
      // The device's memory is not what bounds a copy from the host.
      if (site.has_transfers) work = {.uncounted = work.uncounted += work.counted};
      (work.counted.calls != 0 ? work.counted : work.uncounted).device_ns = site.device_ns;
      result_.operators[name(key.second)] += work;
      grown_to(by_context, key.first) += work;
    }
    const std::vector<RooflineWork> by_node = tree.inclusive(std::move(by_context));
    for (size_t node = 0; node < by_node.size(); ++node) {
      if (by_node[node].counted.calls != 0) result_.modules[tree.label(node)] += by_node[node];
    }
  }

 private:
  struct EndedCall {
    int64_t start_ns = 0;
    int64_t ns = 0;
    ContextIndex context = kOutside;
    NameIndex name = 0;
    std::optional<WorkAmount> amount = {};
    std::string dtype = {};
  };

  struct Site {
    RooflineWork work;
    double device_ns = 0;
    bool has_transfers = false;
  };

  [[nodiscard]] std::optional<double> bytes_of(const Event& span) {
    const attribution::ByteFormula formula = formulas_.of(process(), span.id);
    if (formula == nullptr || span.signature == nullptr) return std::nullopt;
    const double bytes = formula(span.signature->arguments);
    return std::isfinite(bytes) ? std::optional(bytes) : std::nullopt;
  }

  void add(const Event& span, std::vector<EndedCall>& pending) {
    EndedCall call{span.start_ns, options_.net_ns(span.self_ns, span.recorder.self_ns),
                   span.context, span.id};
    const std::optional<double> bytes = bytes_of(span);
    if (span.flops != 0 || bytes) {
      const auto inner = std::find_if(pending.rbegin(), pending.rend(), [&](const EndedCall& it) {
                           return it.start_ns < span.start_ns;
                         }).base();
      const bool passes_work_on = std::any_of(inner, pending.end(), [&](const EndedCall& it) {
        return it.amount &&
               (it.amount->flops != 0 || (span.flops == 0 && 2 * it.amount->bytes >= bytes));
      });
      if (span.flops != 0 && !passes_work_on) {
        pending.erase(inner, pending.end());
        call.ns = options_.net_ns(span.duration_ns(), span.recorder.total_ns);
      }
      if (span.flops != 0 || (!passes_work_on && !is_product(span))) {
        call.amount = {static_cast<double>(span.flops), bytes.value_or(0)};
        if (span.signature != nullptr)
          call.dtype = attribution::main_dtype(span.signature->arguments);
      }
    }
    pending.push_back(std::move(call));
  }

  /// One that has no FLOPs, as a sparse one, has no known bytes either.
  bool is_product(const Event& span) { return products_.of(process(), span.id); }

  void flush(std::vector<EndedCall>& pending) {
    for (const EndedCall& call : pending) {
      RooflineWork& work = sites_[{call.context, call.name}].work;
      (call.amount ? work.counted : work.uncounted) += {1, static_cast<double>(call.ns)};
      if (!call.amount) continue;
      const double intensity = ratio(call.amount->flops, call.amount->bytes);
      const bool lacks_bytes = call.amount->flops != 0 && call.amount->bytes == 0;
      work.amounts[{call.dtype, lacks_bytes ? INT_MAX : std::ilogb(intensity + 0x1p-8)}] +=
          *call.amount;
    }
    pending.clear();
  }

  std::map<uint32_t, std::vector<EndedCall>> pending_;  // By thread.
  std::map<std::pair<ContextIndex, NameIndex>, Site> sites_;
  NameClassifier<attribution::ByteFormula> formulas_{attribution::byte_formula_of};
  NameClassifier<CallRole> work_roles_{role_of_work};
  NameClassifier<bool> products_{
      [](std::string_view name) { return attribution::flop_rule_of(name).formula != nullptr; }};
};

}  // namespace

RooflineWork& RooflineWork::operator+=(const RooflineWork& other) {
  add_by_key(amounts, other.amounts);
  counted += other.counted;
  uncounted += other.uncounted;
  return *this;
}

void RooflineWork::scale(const Extrapolation& to_all) {
  const double factor = to_all.count_factor;
  for (auto& entry : amounts)
    entry.second = {entry.second.flops * factor, entry.second.bytes * factor};
  for (RooflineTimes* it : {&counted, &uncounted}) {
    *it = {it->calls * factor, it->host_ns * to_all.time_factor, it->device_ns * factor};
  }
}

void RooflineStats::merge(RooflineStats&& later) {
  add_by_key(operators, later.operators);
  add_by_key(modules, later.modules);
  has_device_work |= later.has_device_work;
  has_tf32 |= later.has_tf32;
}

void RooflineStats::extrapolate(const Extrapolation& to_all) {
  for (auto& entry : operators) entry.second.scale(to_all);
  for (auto& entry : modules) entry.second.scale(to_all);
}

std::unique_ptr<Analysis> make_analysis(RooflineStats& result, const ReportOptions& options) {
  return std::make_unique<ExtrapolatingAnalysis<RooflineAnalysis, RooflineStats>>(result, options);
}

}  // namespace opscope::analysis
