// An observer with one virtual function for each kind of event.
#pragma once

#include "import/kineto/statement.h"
#include "model/observer.h"

namespace opscope {

class Handlers : public Observer {
 public:
  virtual void on_span(const Event& /*span*/) {}
  virtual void on_slice(const Event& /*slice*/) {}
  virtual void on_step(const Event& /*step*/) {}
  virtual void on_work(const Event& /*work*/) {}
  virtual void on_memory(const Event& /*change*/) {}
  virtual void on_inputs(const Event& /*call*/) {}
  virtual void on_compilation(const kineto::Compilation& /*compilation*/) {}

  void on_events(std::span<const Event> events) override {
    for (const Event& event : events) {
      const bool goes_on = event.kind == EventKind::kGraphBreak ||
                           (event.kind == EventKind::kCompile && event.compile.depth != 0);
      if (!goes_on) flush();
      if (event.is_span()) on_span(event);
      if (event.is_work()) on_work(event);
      if (event.kind == EventKind::kSlice) on_slice(event);
      if (event.kind == EventKind::kStep) on_step(event);
      if (event.kind == EventKind::kMemory) on_memory(event);
      if (event.kind == EventKind::kInputs) on_inputs(event);
      if (names == nullptr) continue;
      const auto text = [this](NameIndex name) { return name == 0 ? "" : (*names)[name]; };
      if (event.kind == EventKind::kGraphBreak) open_.graph_breaks.push_back((*names)[event.id]);
      if (event.kind != EventKind::kCompile) continue;
      if (!goes_on)
        open_ = {(*names)[event.compile.function],
                 text(event.compile.reason),
                 text(event.compile.error),
                 {},
                 {},
                 event.thread,
                 event.step};
      open_.phases.push_back(
          {(*names)[event.id], event.compile.depth, event.start_ns, event.end_ns});
    }
    if (events.empty()) flush();
  }

 protected:
  const std::vector<std::string>* names = nullptr;  // Set it to be told of compilations.

 private:
  void flush() {
    if (open_.phases.empty()) return;
    on_compilation(open_);
    open_ = {};
  }

  kineto::Compilation open_;
};

}  // namespace opscope
