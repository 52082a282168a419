// The hot path: what adapters call as things happen on the current thread. In the steady state
// nothing here takes a lock or allocates. A key is any address that no other open span has.
#pragma once

#include <span>
#include <string_view>

#include "record/clock.h"
#include "record/engine.h"
#include "record/root_call.h"
#include "record/session.h"
#include "record/source_finder.h"

namespace opscope::record {

const EngineEvents& engine_events();

/// Whether any session records module calls in this step.
bool wants_modules() noexcept;
/// `timer` comes from time_module(), before the work of finding the module.
void begin_module(const void* key, ModuleId module, const ShortTimer& timer) noexcept;
void begin_module(const void* key, ModuleId module) noexcept;
/// It runs for a sample of the calls.
ShortTimer time_module() noexcept;
/// Call before the span of a root module or a region, with its key, at every level. It keeps the
/// time of forward where a budget leaves modules out.
void begin_forward(const void* key) noexcept;
/// Notes what the recorder has spent on a root call or on the end of a step.
void add_timing(format::Cost cost, const ShortTimer& timer) noexcept;
/// The thread has been doing the recorder's own work since then.
void note_recorder_time(uint64_t start_ticks) noexcept;
/// Whether this thread is running a node of autograd's, as a device's thread does for another.
bool is_in_backward_pass() noexcept;
/// Follows the begin of a root module: the tensors that it was given, as c10::TensorImpl.
TokenInputs note_inputs(std::span<void* const> tensors) noexcept;
/// These two go around a root module's span, or around a method. Unlike the rest, they are for
/// every level, and the second takes the recorder's lock.
RootCall begin_root_call(CallClass call_class, ModuleRole role, bool may_end_step) noexcept;
void end_root_call(RootCall call) noexcept;
/// For a method other than the module's call, such as `generate`.
void begin_method(const void* key, ModuleId module, std::string_view method) noexcept;
void begin_phase(const void* key, format::Phase phase) noexcept;
/// A phase of a compiler's work. They nest, and the outermost is one compilation.
void begin_compile_phase(const void* key, std::string_view name) noexcept;
/// Call inside a compilation.
void note_compilation(format::Note note, std::string_view text) noexcept;
/// Around a call of what torch.compile returned.
void note_compiled_call(bool begins) noexcept;
void begin_region(const void* key, const Region& region) noexcept;
/// `site` counts from one in its graph, and zero stands for none.
void enter_call_site(const CallSites& graph, uint64_t site) noexcept;
/// The thread has added a node to a CUDA graph, or has copied the node `original`.
void note_graph_node(uint64_t node, uint64_t original) noexcept;
/// Call before the span that the exception leaves has ended.
void note_out_of_memory(std::string_view message) noexcept;
/// Ends an operator, a node, a module, a phase or a region.
void end_span(const void* key) noexcept;

void begin_scope(const void* key, std::string_view name, bool asynchronous = false) noexcept;
void end_scope(const void* key) noexcept;

/// Call before any recording. Without one, operators have no source lines.
void set_source_finder(const SourceFinder& finder);

// For the recorder itself.

/// Brings this thread's writers up to date with the running sessions. Takes the recorder's lock.
void attach_thread() noexcept;
/// Records that `session` has moved on to a new step, unless both steps are outside its window.
void write_step(const Session& session, format::StepState before,
                format::StepRecord record) noexcept;
void write_root_call(const Session& session, uint32_t call_class, const RootCall& call) noexcept;
/// Finishes this thread's part of a session. Other threads do so at their next event or their exit.
void detach_thread(const Session& session) noexcept;
/// In a forked child, forgets this thread's writers without touching them.
void forget_thread() noexcept;

}  // namespace opscope::record
