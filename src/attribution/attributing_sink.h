// Passes an importer's batches through an Attributor to an observer, on the calling thread.
#pragma once

#include <optional>

#include "attribution/attributor.h"

namespace opscope::attribution {

inline void deliver(const Batch& batch, Process& process, Observer& observer) {
  process.contexts.insert(process.contexts.end(), batch.contexts.begin(), batch.contexts.end());
  observer.on_events(batch.events);
}

class AttributingSink : public BatchSink {
 public:
  /// `kinds` are for the processes in their order, if only one kind is wanted.
  AttributingSink(StepFilter steps, Observer& observer, std::span<KindFilter> kinds = {})
      : steps_(steps), observer_(observer), kinds_(kinds) {}

  void begin_process(Process& process) override {
    process_ = &process;
    attributor_.emplace(process, steps_);
    if (begun_ < kinds_.size()) attributor_->keep_only(kinds_[begun_++]);
    observer_.begin_process(process);
  }

  void add(Batch& batch) override {
    attributor_->attribute(batch, out_);
    deliver(out_, *process_, observer_);
    batch.clear();
  }

  void end_process(int64_t end_ns) override {
    attributor_->finish(end_ns, *process_, out_);
    deliver(out_, *process_, observer_);
    observer_.end_process(*process_);
  }

 private:
  StepFilter steps_;
  Observer& observer_;
  std::span<KindFilter> kinds_;
  size_t begun_ = 0;
  Process* process_ = nullptr;
  std::optional<Attributor> attributor_;
  Batch out_;
};

}  // namespace opscope::attribution
