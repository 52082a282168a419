// A view answers one question: it watches the events of every process, then makes a table.
#pragma once

#include <optional>
#include <string>

#include "events/model.h"
#include "views/table.h"

namespace opscope::views {

struct Query {
  std::string view = "summary";
  std::string sort = {};
  events::StepFilter steps = {};
  /// In all the steps reported. Zero takes what the program gave to `step()`.
  uint64_t samples = 0;
  std::optional<std::string> module = {};  // Only what ran in this module.
  bool fold = false;                       // Merge numbered siblings of one type.
  bool is_own_process = false;             // So it is no news that the recording is still running.
};

/// What holds for the recording as a whole.
struct Totals {
  uint64_t samples = 0;
  events::Level level = events::Level::kOff;  // The highest of any process.
  bool has_engine = false;
};

class View : public events::Observer {
 public:
  /// Sets the report's table, and adds to its warnings.
  virtual void finish(const Totals& totals, Report& report) = 0;
};

}  // namespace opscope::views
