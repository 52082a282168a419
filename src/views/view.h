// A view answers one question: it watches the events of every process, then makes a table.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "model/observer.h"
#include "views/handlers.h"
#include "views/table.h"

namespace opscope::views {

struct Query {
  std::string view = "summary";
  std::string sort = {};
  StepFilter steps = {};
  /// In all the steps reported. Zero takes what the program gave to `step()`.
  uint64_t samples = 0;
  std::optional<std::string> module = {};  // Only what ran in this module.
  bool fold = false;                       // Merge numbered siblings of one type.
  bool is_own_process = false;             // So it is no news that the recording is still running.
};

/// What holds for the recording as a whole.
struct Totals {
  uint64_t samples = 0;
  Level level = Level::kOff;  // The highest of any process.
  bool has_engine = false;
  bool has_devices = false;
  bool has_memory = false;
  bool is_imported = false;  // So flags of `opscope run` are no remedy.
};

class View : public views::Handlers {
 public:
  /// Sets the report's table, and adds to its warnings.
  virtual void finish(const Totals& totals, Report& report) = 0;
};

/// A view whose files can be read apart, on other threads or machines. See views/parts.h.
class MergingView : public View {
 public:
  /// What it has kept of the processes it has seen. Only the same build of opscope can read this.
  [[nodiscard]] virtual std::string save() const = 0;
  /// As if it had now seen the processes that another view, made for the same query, saved.
  virtual void merge(const std::string& saved) = 0;
};

}  // namespace opscope::views
