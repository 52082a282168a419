// How events travel: from an importer in batches, and on to the analyses and exporters.
#pragma once

#include <span>
#include <type_traits>

#include "model/process.h"

namespace opscope {

/// Half-open.
struct StepFilter {
  uint64_t first = 0;
  uint64_t end = UINT64_MAX;

  [[nodiscard]] bool admits(uint64_t step) const { return first <= step && step < end; }
  bool operator==(const StepFilter&) const = default;
};

struct Batch {
  /// An importer's batch is full at this size. It then fits a core's own cache with its result.
  static constexpr size_t kEvents = 2048;

  std::vector<Event> events;
  /// Keeps alive what the events of this batch and of earlier ones point to.
  std::vector<std::shared_ptr<const Signature>> signatures;
  /// Those that are new with these events, to be appended to the process's.
  std::vector<Context> contexts;
  Losses lost;  // By the importer, among the records that these events come from.

  [[nodiscard]] bool is_full() const { return events.size() >= kEvents; }
  [[gnu::always_inline]] Event& add(EventKind kind, uint32_t thread, int64_t start_ns) {
    Event& event = events.emplace_back();
    event.kind = kind;
    event.thread = thread;
    event.start_ns = start_ns;
    return event;
  }
  void clear() {
    events.clear();
    signatures.clear();
    contexts.clear();
    lost = {};
  }
};

/// Takes an importer's events, in the order of their times.
class BatchSink {
 public:
  virtual ~BatchSink() = default;
  virtual void begin_process(Process& process) = 0;
  /// Empties the batch.
  virtual void add(Batch& batch) = 0;
  virtual void end_process(int64_t end_ns) = 0;
};

/// Takes attributed events, one process after another. Calls never overlap, but on_events may come
/// on any thread.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void begin_process(const Process& /*process*/) {}
  virtual void on_events(std::span<const Event> events) = 0;
  virtual void end_process(const Process& /*process*/) {}
  /// If so, a trace with allocations is read from its start, whichever steps are asked for.
  [[nodiscard]] virtual bool needs_memory() const { return true; }
  /// If not, it may be spared the events for which Event::is_thread_time holds.
  [[nodiscard]] virtual bool needs_thread_time() const { return true; }
};

/// Sorts events by kind to those handlers that `Derived` has, as public members.
template <class Derived, class Base = Observer>
class EventHandler : public Base {
 public:
  void on_span(const Event& /*span*/) {}
  void on_slice(const Event& /*slice*/) {}
  void on_step(const Event& /*step*/) {}
  void on_work(const Event& /*work*/) {}
  void on_memory(const Event& /*change*/) {}
  void on_compile(const Event& /*phase_or_graph_break*/) {}
  void on_inputs(const Event& /*call*/) {}
  void on_root_call(const Event& /*call*/) {}
  void on_sample(const Event& /*sample*/) {}
  void on_cpu_usage(const Event& /*usage*/) {}
  void on_out_of_memory(const Event& /*failure*/) {}
  void on_collective(const Event& /*collective*/) {}

  void on_events(std::span<const Event> events) override {
    auto& self = static_cast<Derived&>(*this);
    for (const Event& event : events) {
      if (event.is_span()) {
        self.on_span(event);
      } else if (event.kind == EventKind::kSlice) {
        self.on_slice(event);
      } else if (event.is_work()) {
        self.on_work(event);
      } else if (event.kind == EventKind::kMemory) {
        self.on_memory(event);
      } else if (event.kind == EventKind::kStep) {
        self.on_step(event);
      } else if (event.kind == EventKind::kInputs) {
        self.on_inputs(event);
      } else if (event.kind == EventKind::kRootCall) {
        self.on_root_call(event);
      } else if (event.kind == EventKind::kSample) {
        self.on_sample(event);
      } else if (event.kind == EventKind::kCpuUsage) {
        self.on_cpu_usage(event);
      } else if (event.kind == EventKind::kCollective) {
        self.on_collective(event);
      } else if (event.kind == EventKind::kOutOfMemory) {
        self.on_out_of_memory(event);
      } else {
        self.on_compile(event);
      }
    }
  }

  [[nodiscard]] bool needs_memory() const override {
    return !std::is_same_v<decltype(&Derived::on_memory), decltype(&EventHandler::on_memory)>;
  }
  [[nodiscard]] bool needs_thread_time() const override {
    return !std::is_same_v<decltype(&Derived::on_span), decltype(&EventHandler::on_span)> ||
           !std::is_same_v<decltype(&Derived::on_slice), decltype(&EventHandler::on_slice)>;
  }
};

/// Passes everything on to several observers, in the order they were added.
template <class Base = Observer>
class Broadcast : public Base {
 public:
  void add(Observer& observer) { observers_.push_back(&observer); }

  void begin_process(const Process& process) override {
    for (Observer* observer : observers_) observer->begin_process(process);
  }
  void on_events(std::span<const Event> events) override {
    for (Observer* observer : observers_) observer->on_events(events);
  }
  void end_process(const Process& process) override {
    for (Observer* observer : observers_) observer->end_process(process);
  }
  [[nodiscard]] bool needs_memory() const override {
    bool needs = false;
    for (const Observer* observer : observers_) needs |= observer->needs_memory();
    return needs;
  }

 private:
  std::vector<Observer*> observers_;
};

}  // namespace opscope
