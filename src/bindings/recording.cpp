// Binds the recorder and the probes.
#include <dlfcn.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <charconv>

#include "adapters/cpython/exported_layers.h"
#include "adapters/cpython/instances.h"
#include "adapters/cpython/module_registry.h"
#include "adapters/cpython/out_of_memory.h"
#include "adapters/cpython/probes.h"
#include "adapters/cpython/root_calls.h"
#include "adapters/cpython/sampling.h"
#include "adapters/cpython/settings.h"
#include "adapters/cpython/source_lines.h"
#include "adapters/cpython/tensors.h"
#include "adapters/cupti/adapter.h"
#include "bindings/bindings.h"
#include "format/kept_file.h"
#include "record/events.h"
#include "record/recorder.h"
#include "record/span_api.h"
#include "record/standard_error.h"

namespace opscope::bindings {
namespace {

namespace nb = nanobind;
namespace fs = std::filesystem;
using namespace nb::literals;
using record::Recorder;
using record::SessionId;

void make_options(record::Options* place, const std::string& level,
                  const std::optional<std::string>& steps, int64_t every,
                  const std::optional<std::string>& keep, bool temporary, bool memory, bool gpu,
                  const std::optional<std::string>& python_rate,
                  const std::optional<std::string>& budget) {
  record::Options options;
  options.level = record::parse_level(level);
  if (steps) options.steps = record::parse_steps(*steps);
  options.every = static_cast<uint64_t>(std::max<int64_t>(every, 0));
  if (keep) options.keep_bytes = record::parse_size(*keep);
  options.inherited = !temporary;
  if (temporary) options.python_rate = 0;
  options.is_temporary = temporary;
  options.memory = memory;
  options.devices = gpu;
  if (python_rate) options.set_python_rate(*python_rate);
  if (budget) options.budget_ppm = record::parse_budget(*budget);
  record::validate(options);
  new (place) record::Options(std::move(options));
}

// Never closed: torch may call back long after the last recording.
void* load_symbol(const fs::path& library, const char* name) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  void* symbol = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (symbol == nullptr) throw std::runtime_error(dlerror());  // NOLINT(concurrency-mt-unsafe)
  return symbol;
}

void load_adapter(const fs::path& library) {
  Recorder::get().connect(
      reinterpret_cast<record::ConnectEngine>(load_symbol(library, record::kConnectEngineSymbol)));
}

void bind_gpu(nb::module_& module) {
  module.def("enable_gpu_recording", cupti::enable);
  module.def("pause_gpu", cupti::pause);
  module.def("resume_gpu", cupti::resume);
  module.def("is_recording_memory", [] { return Recorder::get().is_recording_memory(); });
  module.def("track_cuda_memory", [](const fs::path& library) {
    using TrackMemory = bool (*)(const record::EngineEvents*);
    return reinterpret_cast<TrackMemory>(load_symbol(library, "opscope_track_cuda_memory"))(
        &record::engine_events());
  });
}

void track_existing_tensors(const nb::list& objects) {
  const record::Engine* engine = Recorder::get().engine();
  for (const nb::handle object : objects) {
    void* tensor = cpython::tensor_in(object.ptr());
    if (tensor != nullptr && engine != nullptr) engine->adopt_tensor(tensor);
  }
}

/// A rank's workers inherit the variable, and only a change of it makes one of them a rank.
void note_rank_variable() {
  static std::string seen;
  const char* text = std::getenv("RANK");  // NOLINT(concurrency-mt-unsafe)
  if (text == nullptr || std::exchange(seen, text) == text) return;
  uint64_t rank = 0;
  const auto [end, error] = std::from_chars(seen.data(), seen.data() + seen.size(), rank);
  if (error == std::errc() && *end == 0)
    Recorder::get().set_property(format::Property::kRank, rank);
}

void start_deferred(const std::vector<record::Options>& recordings) {
  for (const record::Options& options : recordings) {
    if (!options.leader.empty()) Recorder::get().set_property(format::Property::kRole, 0, "child");
    Recorder::get().start_deferred(options);
  }
}

/// Also creates the files of those that were joined before torch.
void join(const nb::bytes& recordings) {
  note_rank_variable();
  start_deferred(record::deserialize({recordings.c_str(), recordings.size()}));
  Recorder::get().set_owns_children(true);
  Recorder::get().open_deferred();
  cpython::update_sampling();
}

/// False, with nothing joined, if none of them samples Python. A process that runs no model may be
/// a launcher, whose children are jobs in their own right.
bool join_before_torch(const nb::bytes& text, bool creates_files) {
  const auto recordings = record::deserialize({text.c_str(), text.size()});
  if (std::ranges::all_of(recordings, [](auto& it) { return it.python_rate == 0; })) return false;
  note_rank_variable();
  start_deferred(recordings);
  Recorder::get().set_owns_children(false);
  if (creates_files) Recorder::get().open_deferred();
  cpython::update_sampling();
  return true;
}

void bind_sessions(nb::module_& module) {
  nb::class_<record::Options>(module, "Options")
      .def("__init__", make_options, "level"_a, "steps"_a = nb::none(), "every"_a = 1,
           "keep"_a = nb::none(), "temporary"_a = false, "memory"_a = false, "gpu"_a = true,
           "python_rate"_a = nb::none(), "budget"_a = nb::none())
      .def_ro("memory", &record::Options::memory);
  module.attr("RECORDING_VARIABLE") = record::kRecordingVariable;
  module.def("start", [](record::Options options, const fs::path& folder, bool force,
                         const std::vector<std::string>& launch_options) {
    options.folder = folder;
    note_rank_variable();
    cpython::flush_samples();
    const SessionId id =
        Recorder::get().claim_and_start(options, force, record::identify_job(launch_options));
    cpython::update_sampling();
    return std::pair(static_cast<uint64_t>(id), options.folder);
  });
  module.def("join", join);
  module.def("join_before_torch", join_before_torch);
  module.def("recordings_for_children", [] {
    const std::string text = record::serialize(Recorder::get().options_for_children());
    return nb::bytes(text.data(), text.size());
  });
  module.def("stop", [](uint64_t id) {
    cpython::ModuleRegistry::get().resolve_deferred();
    cpython::flush_samples();
    Recorder::get().stop(static_cast<SessionId>(id));
    cpython::update_sampling();
  });
  module.def("stop_all", [] {
    cpython::ModuleRegistry::get().resolve_deferred();
    cpython::stop_all_sessions();
  });
  module.def("is_recording", Recorder::is_active);
  module.def("end_step", [](uint64_t id, uint64_t samples, const nb::str& kind) {
    with_utf8(kind, [&](std::string_view text) {
      Recorder::get().end_step(static_cast<SessionId>(id), samples, text);
    });
  });
  module.def("begin_scope", [](nb::handle key, const nb::str& name, bool asynchronous) {
    with_utf8(name,
              [&](std::string_view text) { record::begin_scope(key.ptr(), text, asynchronous); });
  });
  module.def("end_scope", [](nb::handle key) { record::end_scope(key.ptr()); });
  module.def("add_notice", [](const std::string& text) { Recorder::get().add_notice(text); });
  module.def("set_rank",
             [](uint64_t rank) { Recorder::get().set_property(format::Property::kRank, rank); });
}

void bind_process(nb::module_& module) {
  module.def("has_standard_error", record::has_standard_error);
  module.def("install_sigbus_handler", format::install_sigbus_handler);
  nb::class_<format::KeptFile>(module, "KeptFile")
      .def(nb::init<const fs::path&, int>())
      .def("fileno", [](format::KeptFile& file) { return file.status().fd; });
}

void bind_compilations(nb::module_& module) {
  nb::enum_<format::Note>(module, "Note")
      .value("FUNCTION", format::Note::kFunction)
      .value("REASON", format::Note::kReason)
      .value("ERROR", format::Note::kError)
      .value("GRAPH_BREAK", format::Note::kGraphBreak);
  module.def("begin_compile_phase", [](nb::handle key, const nb::str& name) {
    with_utf8(name, [&](std::string_view text) { cpython::begin_compile_phase(key.ptr(), text); });
  });
  module.def("end_span", [](nb::handle key) { cpython::end_compile_phase(key.ptr()); });
  module.def("note_compilation", [](format::Note note, const nb::str& text) {
    with_utf8(text, [&](std::string_view utf8) { record::note_compilation(note, utf8); });
  });
  module.def("span_api", [] { return nb::capsule(&record::span_api()); });
}

void bind_exported_modules(nb::module_& module) {
  using cpython::ExportedLayers;
  module.attr("COPY_WITH_SPANS") = cpython::kCopyWithSpans;
  nb::class_<ExportedLayers>(module, "ExportedLayers")
      .def(nb::init<std::vector<ExportedLayers::LayerCall>>())
      .def("move", [](ExportedLayers& layers, nb::handle exported, size_t from, size_t to) {
        return layers.move(exported.ptr(), from, to);
      });
  module.def("observe_exports", [](nb::object export_code, nb::object graph_module_observer,
                                   nb::object get_eval_frame_callback) {
    cpython::set_export_code(export_code.release().ptr());
    cpython::set_graph_module_observer(graph_module_observer.release().ptr(),
                                       get_eval_frame_callback.release().ptr());
  });
}

void bind_probes(nb::module_& module) {
  using cpython::Probe;
  nb::enum_<Probe>(module, "Probe")
      .value("MODULE_CALL", Probe::kModuleCall)
      .value("MODULE_CALL_IMPL", Probe::kModuleCallImpl)
      .value("OPTIMIZER_STEP", Probe::kOptimizerStep)
      .value("BACKWARD", Probe::kBackward)
      .value("DATA_WAIT", Probe::kDataWait)
      .value("DATA_FETCH", Probe::kDataFetch)
      .value("DATA_WORKER", Probe::kDataWorker)
      .value("EXPORT", Probe::kExport)
      .value("EXPORTED_FORWARD", Probe::kExportedForward)
      .value("LOADER", Probe::kLoader)
      .value("CONSTRUCTOR", Probe::kConstructor)
      .value("FORMAT_STACK", Probe::kFormatStack);
  module.def("observe_settings", [](nb::object describe, nb::object note_construction) {
    cpython::set_settings_observers(describe.release().ptr(), note_construction.release().ptr());
  });
  module.def(
      "note_if_out_of_memory",
      [](nb::handle exception) { cpython::note_if_out_of_memory(exception.ptr()); },
      "exception"_a.none());
  module.def("add_settings", [](const nb::bytes& text) {
    Recorder::get().add_settings({text.c_str(), text.size()});
  });
  module.def("intraop_threads", [] {
    const record::Engine* engine = Recorder::get().engine();
    return engine != nullptr ? engine->threads() : 0;
  });
  module.def("load_adapter", load_adapter);
  module.def(
      "install_probe",
      [](nb::handle function, Probe probe) {
        return cpython::install_probe(function.ptr(), probe);
      },
      "function"_a.none(), "probe"_a);
  module.def("set_module_type", [](nb::type_object type) {
    cpython::ModuleRegistry::get().set_module_type(
        reinterpret_cast<PyTypeObject*>(type.release().ptr()));
  });
  module.def("find_tensor_impl_offset",
             [](nb::type_object type, nb::handle example, uintptr_t pointer) {
               return cpython::find_tensor_impl_offset(
                   reinterpret_cast<PyTypeObject*>(type.release().ptr()), example.ptr(), pointer);
             });
  module.def("find_instances", [](const nb::type_object& type) {
    cpython::Reference found = cpython::find_instances(reinterpret_cast<PyTypeObject*>(type.ptr()));
    if (!found) throw nb::python_error();
    return nb::steal(found.release());
  });
  module.def("track_existing_tensors", track_existing_tensors);
  module.def("install_source_finder", cpython::install_source_finder);
  module.def("gc_callback", [](std::string_view phase, nb::handle /*info*/) {
    cpython::gc_callback(phase == "start");
  });
  module.def("read_ticks", [] { return record::read_ticks(record::Clock::get().kind); });
  module.def("replay_returned", [](nb::handle first, uint64_t start_ticks) {
    cpython::replay_returned(first.ptr(), start_ticks);
  });
  module.def("optimizer_created",
             [](nb::handle optimizer) { Recorder::get().optimizer_created(optimizer.ptr()); });
  module.def("optimizer_destroyed", [](uintptr_t address) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    Recorder::get().optimizer_destroyed(reinterpret_cast<const void*>(address));
  });
  module.def("as_method",
             [](nb::handle callable) { return nb::steal(PyInstanceMethod_New(callable.ptr())); });
  module.def("module_id", [](nb::handle instance) {
    return static_cast<uint32_t>(cpython::ModuleRegistry::get().id_of(instance.ptr(), nullptr));
  });
  module.def("require_module",
             [](uint32_t id) { Recorder::get().require_module(record::ModuleId{id}); });
  module.def("resolve_deferred_modules", [] { cpython::ModuleRegistry::get().resolve_deferred(); });
  module.def("call_method", [](const char* method, nb::handle function, const nb::tuple& args,
                               const nb::dict& kwargs) {
    return nb::steal(cpython::call_method(nb::handle(args[0]).ptr(), method, function.ptr(),
                                          args.ptr(), kwargs.ptr()));
  });
}

}  // namespace

void bind_recording(nb::module_& module) {
  bind_sessions(module);
  bind_process(module);
  bind_compilations(module);
  bind_gpu(module);
  bind_calibration(module);
  bind_collectives(module);
  bind_exported_modules(module);
  bind_probes(module);
}

}  // namespace opscope::bindings
