// What each of Kineto's activity types, an event's `cat`, means to opscope.
#pragma once

#include <optional>
#include <string_view>

#include "import/kineto/parsed_event.h"

namespace opscope::kineto {

/// Nothing for a type that opscope does not know.
inline std::optional<Category> category_of_type(std::string_view cat) {
  const auto is = [cat](auto... names) { return ((cat == names) || ...); };
  using namespace std::string_view_literals;
  if (is("cpu_op"sv, "Operator"sv, "operator"sv)) return Category::kOperator;
  if (is("python_function"sv)) return Category::kFrame;
  if (is("kernel"sv, "Kernel"sv, "mtia_ccp_events"sv)) return Category::kKernel;
  // Of cuda, xpu, mtia, glow and privateuse1.
  if (cat.ends_with("_runtime") || cat.ends_with("_driver") ||
      is("Runtime"sv, "runtime"sv, "hpu_op"sv)) {
    return Category::kRuntime;
  }
  if (is("user_annotation"sv)) return Category::kScope;
  if (is("gpu_memcpy"sv, "Memcpy"sv, "memcpy"sv)) return Category::kCopy;
  if (is("gpu_memset"sv, "Memset"sv, "memset"sv)) return Category::kMemset;
  // A stream's waits and marks, and ranges that repeat work which has events of its own.
  const bool is_no_work =
      is("cuda_sync"sv, "xpu_sync"sv, "cuda_event"sv, "graph_event_node"sv, "graph_host_node"sv,
         "gpu_user_annotation"sv, "collective_comm"sv, "mtia_insight"sv);
  const bool is_counter =
      is("hardware_counters"sv, "mtia_counters"sv, "cuda_profiler_range"sv, "xpu_scope_profiler"sv);
  const bool is_profilers_own =
      is("Trace"sv, "overhead"sv, "external_correlation"sv, "cpu_instant_event"sv);
  if (is_no_work || is_counter || is_profilers_own) return Category::kOther;
  return std::nullopt;
}

/// MTIA gives one type to all that its streams do.
inline Category category_of_mtia_event(std::string_view name) {
  if (name == "event_wait" || name == "event_record") return Category::kOther;
  return name == "dma_request" ? Category::kCopy : Category::kKernel;
}

}  // namespace opscope::kineto
