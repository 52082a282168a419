// One row of a timeline: the flat form that every kind of event takes in an export.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "model/observer.h"

namespace opscope::exporter {

/// Starts as SpanKind does, and has WorkKind from kKernel on.
enum class EventKind : uint8_t {
  kOperator,
  kNode,
  kScope,
  kModule,
  kPhase,
  kRuntime,
  kKernel,
  kCopy,
  kMemset,
  kMemory,
  kStep,
  kCompile,
};

inline constexpr std::array<std::string_view, 12> kEventKindNames = {
    "operator", "node", "scope",  "module", "phase", "runtime",
    "kernel",   "copy", "memset", "memory", "step",  "compile"};

struct Event {
  EventKind kind = EventKind::kOperator;
  Direction direction = Direction::kForward;
  Activity activity = Activity::kOther;
  bool has_launch = false;
  bool has_step = false;
  uint32_t id = 0;  // As Span::id.
  // For device work, these four are its launch's.
  uint32_t thread = 0;
  ContextIndex context = kOutside;
  NameIndex outermost = 0;
  NameIndex source = 0;
  int32_t device = 0;
  uint64_t step = 0;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  int64_t self_ns = 0;
  int64_t launch_ns = 0;
  uint64_t stream = 0;
  uint64_t correlation = 0;
  int64_t bytes = 0;
  int64_t live_bytes = 0;
  int64_t flops = 0;
  std::string details = {};  // A call's arguments, or why a compilation ran and how it failed.

  [[nodiscard]] int64_t end_ns() const { return start_ns + duration_ns; }
  [[nodiscard]] bool is_call() const { return kind <= EventKind::kScope; }
  [[nodiscard]] bool is_span() const { return kind <= EventKind::kRuntime; }
  [[nodiscard]] bool is_work() const { return !is_span() && kind <= EventKind::kMemset; }
  [[nodiscard]] std::string_view kind_name() const {
    return kEventKindNames.at(static_cast<size_t>(kind));
  }
};

}  // namespace opscope::exporter
