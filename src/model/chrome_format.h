// Version 1 of opscope's Chrome JSON export, as its writer and its parser share it.
//
// Kineto's schema cannot say all that a recording knows. So each event exported from one also has
// a payload, which is a JSON array under args.opscope:
//
//   [type, step, [fields...], coverage]
//
// Times in it count from the event's ts. The format grows only at the end of a list: a reader
// ignores fields that it does not know, and defaults missing ones.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "model/process.h"

namespace opscope::chrome {

/// Raised when older readers would go wrong.
inline constexpr int64_t kExportVersion = 1;
inline constexpr std::string_view kVersionKey = "opscopeVersion";
inline constexpr std::string_view kBaseTimeKey = "baseTimeNanoseconds";
inline constexpr std::string_view kPayloadKey = "opscope";
// In a file of several processes, the args of these events stand for top-level members.
inline constexpr std::string_view kProcessEvent = "opscope_process";  // It starts a process.
inline constexpr std::string_view kMembersEvent = "opscope_members";

/// Signatures come before their spans, and are remembered by their serial modulo this.
inline constexpr size_t kSignatureSlots = 4096;

// Thirteen days, and 146 years either side of 1970. They keep sums and differences in range.
inline constexpr int64_t kLongestSpanNs = int64_t{1} << 50U;
inline constexpr int64_t kFarthestTimeNs = (int64_t{1} << 62U) - 2 * kLongestSpanNs;

enum class PayloadType : uint8_t {
  kDefinitions,
  kProcess,  // Without its definitions. One comes before its events, and one after them.
  kSignature,
  kSpan,
  kSlice,
  kStep,
  kWork,
  kMemory,
  kCompilation,
  kInputs,
  kRootCall,
  kSample,
  kCpuUsage,
  kCollective,
  kOutOfMemory,
};

/// Appended to the process's own.
struct NewDefinitions {
  std::vector<std::string> names = {};
  std::vector<Module> modules = {};
  std::vector<Context> contexts = {};
  std::vector<PythonFunction> functions = {};
  std::vector<PythonStack> stacks = {};
};

struct ExportedPhase {
  std::string name;
  uint32_t depth = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
};

/// The kCompile and kGraphBreak events of one compilation.
struct ExportedCompilation {
  std::string function;
  std::string reason;
  std::string error;
  std::vector<std::string> graph_breaks;
  std::vector<ExportedPhase> phases;
  uint32_t thread = 0;
  uint64_t step = 0;
};

/// Marks a field as a time.
struct TimeField {
  int64_t& ns;
};

/// A list that is null unless `is_present`.
template <class Fields>
struct OptionalList {
  bool& is_present;
  Fields fields;
};

/// A JSON array, of references to variables and of copies of temporaries.
template <class... Fields>
std::tuple<Fields...> list(Fields&&... all) {
  return {std::forward<Fields>(all)...};
}

inline auto fields(Module& it) {
  return list(it.type, it.parent, it.attribute, it.wraps, it.compiled);
}
inline auto fields(Context& it) { return list(it.caller, it.module, it.method); }
inline auto fields(PythonFunction& it) {
  return list(it.name, it.file, it.first_line, it.is_library);
}
inline auto fields(PythonStack& it) { return list(it.caller, it.function, it.line); }
inline auto fields(PythonThread& it) {
  return list(it.os_thread, it.name, it.last_stack, it.last_status);
}
inline auto fields(NewDefinitions& it) {
  return list(it.names, it.modules, it.contexts, it.functions, it.stacks);
}
inline auto fields(Settings& it) { return list(it.values); }
inline auto fields(TensorType& it) { return list(it.dtype, it.sizes); }
inline auto fields(Argument& it) { return list(it.name, it.kind, it.value, it.tensors); }
inline auto fields(KernelOrigin::Share& it) { return list(it.context, it.weight); }
inline auto fields(KernelOrigin& it) { return list(it.shares, it.operators, it.sources); }
inline auto fields(CollectiveType& it) {
  return list(it.kind, it.group, it.ranks, it.dtype, it.bytes, it.peer);
}
inline auto fields(Signature& it) {
  return list(it.serial, it.arguments, it.origin, it.collective);
}

inline auto fields(OpenThread& it) {
  return list(it.os_thread, it.context, it.direction, it.activity, it.calls);
}

inline auto fields(ExportedPhase& it) {
  return list(TimeField{it.start_ns}, TimeField{it.end_ns}, it.name, it.depth);
}

inline auto fields(ExportedCompilation& it) {
  return list(it.function, it.reason, it.error, it.graph_breaks, it.phases, it.thread, it.step);
}

inline auto process_fields(Process& it, std::map<std::string, uint64_t>& lost) {
  return list(it.pid, it.role, it.rank, it.level, it.has_engine, it.has_memory, it.has_devices,
              it.is_imported, it.step_source, it.every, it.keep_bytes, it.call_cost_ns,
              it.node_cost_ns, it.module_cost_ns, it.notices, it.thread_names, it.state,
              it.error_number, it.last_step, it.dropped_ns, it.open_threads, lost, it.write_error,
              it.has_concurrent_steps, it.kinds, it.python_rate, it.host, it.python_threads,
              it.budget, it.calibration_ns, it.torch_threads, it.dropped_detail_ns, it.settings,
              it.has_changed_level, it.has_oom_kills, it.page_fault_ns);
}

inline auto span_fields(Event& it, uint64_t& signature_serial, bool& resumes,
                        Event::RecorderTime& recorder) {
  return list(TimeField{it.start_ns}, TimeField{it.end_ns}, it.kind, it.direction, it.id,
              it.context, it.thread, it.self_ns, it.outermost, it.source, it.activity,
              signature_serial, it.correlation, it.flops, resumes, recorder.total_ns,
              recorder.self_ns, recorder.paging_ns);
}

inline auto slice_fields(Event& it, uint64_t& signature_serial) {
  return list(TimeField{it.start_ns}, TimeField{it.end_ns}, it.context, it.direction, it.activity,
              it.thread, it.source, signature_serial, it.recorder.total_ns, it.recorder.paging_ns);
}

inline auto step_fields(Event& it) {
  Event::StepInfo& info = it.step_info;
  return list(TimeField{it.start_ns}, TimeField{it.end_ns}, it.step, info.level, info.complete,
              it.thread, info.samples, info.preempted_ns, it.id, info.is_request,
              info.has_named_kind, info.recorder_ns, info.unsliced_recorder_ns, info.page_faults,
              info.paging_us, info.regained_pages);
}

/// `work_kind` counts from kKernel.
inline auto work_fields(Event& it, uint8_t& work_kind, bool& has_launch,
                        uint64_t& signature_serial) {
  Event::Work& work = it.work;
  auto launch = list(TimeField{work.launch_start_ns}, TimeField{work.launch_end_ns},
                     list(it.thread, it.context, it.direction, it.activity, work.innermost,
                          it.outermost, it.source, work.with_flops),
                     work.launch_name, it.step);
  return list(TimeField{it.start_ns}, TimeField{it.end_ns}, work_kind, it.id, work.device,
              work.stream, it.correlation, work.bytes,
              OptionalList<decltype(launch)>{has_launch, launch}, signature_serial);
}

inline auto memory_fields(Event& it) {
  Event::Memory& memory = it.memory;
  return list(TimeField{it.start_ns}, memory.device, memory.bytes, memory.live_bytes, it.context,
              it.activity, memory.predates, memory.reported);
}

inline auto inputs_fields(Event& it, std::string& shapes) {
  return list(it.context, shapes, TimeField{it.start_ns}, it.thread);
}

inline auto root_call_fields(Event& it) {
  Event::RootCall& call = it.root_call;
  return list(TimeField{it.start_ns}, TimeField{it.end_ns}, it.id, it.thread, call.lead_ns,
              call.with_gradients, call.is_auxiliary, call.is_encoder, call.nodes);
}

inline auto sample_fields(Event& it) {
  Event::Sample& sample = it.sample;
  return list(TimeField{it.start_ns}, it.id, it.thread, it.context, it.direction, it.activity,
              it.outermost, sample.ns, sample.count, sample.status, sample.is_main_thread,
              sample.holder_stack, sample.holder_thread);
}

inline auto collective_fields(Event& it, uint64_t& signature_serial) {
  Event::Collective& own = it.collective;
  return list(TimeField{it.start_ns}, TimeField{it.end_ns}, it.id, it.thread, it.context,
              it.direction, it.activity, signature_serial, own.sequence, TimeField{own.issued_ns},
              own.exposed_ns, own.bucket_plus_one, own.device, own.state, own.is_on_device,
              own.is_awaited);
}

inline auto out_of_memory_fields(Event& it) {
  return list(TimeField{it.start_ns}, it.id, it.thread, it.context, it.direction, it.activity);
}

inline auto cpu_usage_fields(Event& it) {
  Event::CpuUsage& usage = it.cpu_usage;
  return list(TimeField{it.start_ns}, TimeField{it.end_ns}, usage.cpu_ns, usage.queued_ns,
              usage.longest_queued_ns, usage.throttled_ns, usage.cores, usage.quota_millicores);
}

}  // namespace opscope::chrome
