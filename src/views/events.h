// For `opscope.control`: the table that PaddlePaddle's profiler prints.
#pragma once

#include <tuple>

#include "views/call_times.h"
#include "views/view.h"

namespace opscope::views {

enum class EventDetail : uint8_t { kOutermost, kNested, kNestedByModule };

struct EventsQuery {
  std::string sort;  // A column; empty for the order of first completion.
  EventDetail detail = EventDetail::kOutermost;
  bool by_thread = false;
  bool with_devices = false;
};

class EventsView : public View {
 public:
  explicit EventsView(EventsQuery query) : query_(std::move(query)) {}

  void on_span(const opscope::Event& span) override;
  void on_work(const opscope::Event& work) override;
  void end_process(const Process& process) override;
  void finish(const Totals& totals, Report& report) override;

 private:
  struct Event {
    CallTimes times;
    std::map<std::string, CallTimes> nested;
  };
  using Events = std::map<std::string, Event>;

  [[nodiscard]] Table make_table(std::string title, const Events& events) const;

  EventsQuery query_;
  Events all_;
  std::map<std::string, Events> by_thread_;
  std::map<std::string, Events> by_module_;
  // Of the current process, by thread, context, outermost operator and name.
  std::map<std::tuple<uint32_t, ContextIndex, NameIndex, NameIndex>, CallTimes> calls_;
};

}  // namespace opscope::views
