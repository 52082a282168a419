#include "import/native/recording.h"

#include <sstream>

#include "format/codec.h"
#include "format/write_error.h"
#include "import/native/compiled_code.h"
#include "import/native/costs.h"
#include "import/native/python_code.h"
#include "io/read_error.h"
#include "model/kinds.h"

namespace opscope::native {
namespace {

using format::Property;
using format::RecordType;

// The model's enums have the values that files store.
static_assert(static_cast<int>(Level::kShapes) == static_cast<int>(format::Level::kShapes));
static_assert(static_cast<int>(Phase::kCompile) == static_cast<int>(format::Phase::kCompile));
static_assert(static_cast<int>(StepSource::kManual) ==
              static_cast<int>(format::StepSource::kManual));
static_assert(kDataWorkerRole == format::kDataWorkerRole);
static_assert(kAnomalyScope == format::kAnomalyScope);

/// A later version's level holds at least what the highest of ours does.
Level level_of(uint64_t number) {
  return static_cast<Level>(std::min(number, static_cast<uint64_t>(Level::kShapes)));
}

Settings decode_settings(std::string_view text) {
  Settings settings;
  std::istringstream words{std::string(text)};
  for (std::string key, value;
       std::getline(words, key, '\0') && std::getline(words, value, '\0');) {
    settings.values[key] = value;
  }
  return settings;
}

/// The definition stream, by id. A later definition replaces an earlier one.
struct DefinitionsById {
  std::map<uint64_t, std::string> names;
  std::map<uint64_t, format::ModuleDefinitionRecord> modules;
  std::vector<format::ContextDefinitionRecord> contexts;
  std::map<uint64_t, format::CallClassRecord> call_classes;
  std::set<uint64_t> kinds;
  std::set<uint64_t> confirmed_steps;
  CompiledCodeDefinitions compiled_code;
  PythonDefinitions python;
  std::map<uint64_t, uint64_t> cost_factors;
  TimedCosts costs_ns = {};
  bool has_all_contexts = false;
  bool trains = false;

  void add(const format::DecodedRecord& record, Process& process);
  bool set_property(format::PropertyRecord record, std::string_view text, Process& process);
};

/// False if a later version wrote it.
bool DefinitionsById::set_property(format::PropertyRecord record, std::string_view text,
                                   Process& process) {
  const uint64_t number = record.number;
  switch (static_cast<Property>(std::min<uint64_t>(record.property, UINT8_MAX))) {
    case Property::kRole:
      process.role = text;
      return true;
    case Property::kRank:
      process.rank = number;
      return true;
    case Property::kStepSource:
      if (number > static_cast<uint64_t>(StepSource::kManual)) return false;
      process.step_source = static_cast<StepSource>(number);
      return true;
    case Property::kNotice:
      process.notices.emplace_back(text);
      return true;
    case Property::kOperatorCostPs:
      process.call_cost_ns = static_cast<double>(number) / 1000;
      return true;
    case Property::kNodeCostPs:
      process.node_cost_ns = static_cast<double>(number) / 1000;
      return true;
    case Property::kModuleCostPs:
      process.module_cost_ns = static_cast<double>(number) / 1000;
      return true;
    case Property::kHasMemory:
      process.has_memory = number != 0;
      return true;
    case Property::kHasDevices:
      process.has_devices = number != 0;
      return true;
    case Property::kDroppedDeviceRecords:
      process.lost[Loss::kDroppedDeviceRecords] = number;
      return true;
    case Property::kNoEngine:
      process.has_engine = number == 0;
      return true;
    case Property::kDefinesContexts:
      has_all_contexts = number != 0;
      return true;
    case Property::kTrains:
      trains = number != 0;
      return true;
    case Property::kPythonRate:
      process.python_rate = number;
      process.host = text;
      return true;
    case Property::kCalibrationPs:
      process.calibration_ns = static_cast<double>(number) / 1000;
      return true;
    case Property::kPageFaultPs:
      process.page_fault_ns = static_cast<double>(number) / 1000;
      return true;
    case Property::kTorchThreads:
      process.torch_threads = number;
      return true;
    case Property::kRaisedLevel:
      process.level = std::max(process.level, level_of(number));
      process.has_changed_level = true;
      return true;
    case Property::kSettings:
      process.settings.push_back(decode_settings(text));
      return true;
    case Property::kConcurrentSteps:
      process.has_concurrent_steps = number != 0;
      return true;
  }
  return false;
}

void DefinitionsById::add(const format::DecodedRecord& record, Process& process) {
  const uint64_t id = record.fields[0];
  const bool is_name = record.type == RecordType::kName;
  if (is_name || record.type == RecordType::kModuleDefinition) {
    if (id == 0) {
      ++process.lost[Loss::kMalformedRecords];
    } else if (is_name) {
      names[id] = record.text;
    } else {
      modules[id] = record.as<format::ModuleDefinitionRecord>();
    }
  } else if (record.is(format::ExtensionType::kContextDefinition)) {
    contexts.push_back(record.as<format::ContextDefinitionRecord>());
  } else if (record.is(format::ExtensionType::kCallClass)) {
    const auto call_class = record.as<format::CallClassRecord>();
    call_classes[call_class.id] = call_class;
  } else if (record.is(format::ExtensionType::kCost) && id < format::kCosts) {
    costs_ns.at(id) = record.as<format::CostRecord>().ns;
  } else if (record.is(format::ExtensionType::kCostFactor)) {
    cost_factors[id] = record.as<format::CostFactorRecord>().thousandths;
  } else if (record.is(format::ExtensionType::kNamedKind)) {
    kinds.insert(record.as<format::NamedKindRecord>().name);
  } else if (record.is(format::ExtensionType::kConfirmedSteps)) {
    confirmed_steps.insert(record.as<format::ConfirmedStepsRecord>().definite_step);
  } else if (record.type == RecordType::kProperty
                 ? !set_property(record.as<format::PropertyRecord>(), record.text, process)
                 : !compiled_code.add(record) && !python.add(record, process)) {
    ++process.lost[Loss::kUnknownRecords];
  }
}

void define_kinds(const DefinitionsById& by_id, Recording& recording) {
  Process& process = recording.process;
  for (const uint64_t name : by_id.kinds) {
    recording.named_kinds[name] = kind_named(process, process.names[recording.names.find(name)]);
  }
  std::vector<CallClass> classes;
  for (const auto& entry : by_id.call_classes) {
    const format::CallClassRecord& it = entry.second;
    const auto has = [&it](format::CallFlags flag) { return (it.flags & flag) != 0; };
    classes.push_back({recording.modules.find(it.module), recording.names.find(it.method),
                       has(format::kWithGradients), has(format::kInTrainingMode),
                       has(format::kContinues), has(format::kStartsGeneration),
                       has(format::kAuxiliary)});
  }
  auto defined = by_id.call_classes.begin();
  for (const Event& call : assign_kinds(process, classes, by_id.trains, recording.contexts)) {
    recording.root_calls[(defined++)->first] = call;
  }
}

void read_definitions(Recording& recording, format::DamageCounts& damage) {
  const format::FileReader& file = recording.file;
  Process& process = recording.process;
  IdIndex& names = recording.names;
  IdIndex& modules = recording.modules;
  std::vector<Context>& contexts = recording.contexts;
  std::vector<uint8_t> body;
  DefinitionsById by_id;
  bool is_whole = true;
  for (uint32_t index = 0; const format::ChunkEntry& chunk : file.chunks()) {
    if (chunk.header.stream != format::kDefinitionStream) break;
    if (!file.load(chunk, body, damage)) body.clear();
    format::RecordDecoder decoder(body);
    for (format::DecodedRecord record; decoder.next(record);) by_id.add(record, process);
    if (decoder.malformed()) ++process.lost[Loss::kMalformedRecords];
    is_whole &= chunk.header.index == index++ && !body.empty() && !decoder.malformed();
  }

  for (auto& [id, text] : by_id.names) {
    names.add(id);
    process.names.push_back(std::move(text));
  }
  for (const auto& entry : by_id.modules) modules.add(entry.first);
  for (const auto& [id, it] : by_id.modules) {
    process.modules.push_back({names.find(it.type), modules.find(it.parent),
                               names.find(it.attribute), modules.find(it.wraps),
                               (it.flags & format::kCompiledModule) != 0, id});
  }
  by_id.compiled_code.finish(names, modules, process, recording.regions, recording.call_sites);
  PythonDefinitions::finish(process);
  contexts = {{}};
  for (const format::ContextDefinitionRecord& it : by_id.contexts) {
    is_whole &= it.id == contexts.size() && it.caller < it.id;
    contexts.push_back(
        {static_cast<ContextIndex>(it.caller), modules.find(it.module), names.find(it.method)});
  }
  if (!is_whole || !by_id.has_all_contexts || damage.missing_bytes != 0) contexts.clear();
  define_kinds(by_id, recording);
  process.costs = event_costs(by_id.costs_ns, process);
  process.call_factors = call_factors(by_id.cost_factors, names);
  recording.confirmed_steps = std::move(by_id.confirmed_steps);
}

ProcessState state_of(const format::FileReader& file) {
  if (file.is_live()) return ProcessState::kRunning;
  if (file.stop_info().ending == format::Ending::kNone) return ProcessState::kAbrupt;
  return file.stop_info().ending == format::Ending::kWriteError ? ProcessState::kWriteError
                                                                : ProcessState::kStopped;
}

}  // namespace

format::FileReader open_file(const std::filesystem::path& path) {
  try {
    return format::FileReader(path);
  } catch (const format::FileError& error) {
    throw io::ReadError(error.what());
  }
}

Recording::Recording(const std::filesystem::path& path)
    : file(open_file(path)),
      clock(file),
      detail(file),
      start_ns(clock.to_ns(file.start_info().start.ticks)) {
  const format::StartInfo& start_info = file.start_info();
  process.file = path.string();
  process.pid = start_info.pid;
  process.level = first_level = level_of(static_cast<uint8_t>(start_info.level));
  process.budget = start_info.budget_ppm * 1e-6;
  process.nodes_own_gaps =
      start_info.version >= 3;  // Earlier files keep the figures that they had.
  process.every = start_info.every;
  process.keep_bytes = start_info.keep_bytes;
  process.unix_offset_ns =
      static_cast<int64_t>(static_cast<uint64_t>(start_info.start_unix_ns) -
                           static_cast<uint64_t>(start_info.start.monotonic_ns));
  process.state = state_of(file);
  process.last_step = file.last_step();
  process.has_oom_kills = process.state == ProcessState::kAbrupt && file.oom_kills() != 0;
  process.error_number = file.stop_info().error_number;
  if (process.error_number != 0)
    process.write_error = format::describe_write_error(process.error_number);
  for (const format::ChunkEntry& chunk : file.chunks()) {
    if (chunk.header.dropped_until_ticks == 0) continue;
    process.dropped_ns =
        std::max(process.dropped_ns, clock.to_ns(chunk.header.dropped_until_ticks) - start_ns);
  }
  if (detail.kept_from_ticks() != 0) {
    process.dropped_detail_ns = clock.to_ns(detail.kept_from_ticks()) - start_ns;
  }
  format::DamageCounts damage = file.damage();
  read_definitions(*this, damage);
  count(damage, process.lost);
  process.lost[Loss::kDroppedWorkers] = file.workers().dropped_files;
  process.lost[Loss::kWriteErrors] = process.state == ProcessState::kWriteError ? 1 : 0;
  device_chunks = list_device_chunks(file);
}

uint64_t Recording::ticks_before(uint64_t step) const {
  uint64_t ticks = 0;
  for (const format::ChunkEntry& chunk : file.chunks()) {
    const auto state = format::StepState::unpack(chunk.header.step_state);
    if (static_cast<StepSource>(state.source) == process.step_source && state.step <= step &&
        !confirms(state.step)) {
      ticks = std::max(ticks, chunk.header.opened.ticks);
    }
  }
  return ticks;
}

bool Recording::confirms(uint64_t definite_step) const {
  return process.step_source == StepSource::kAutomatic &&
         (definite_step == file.last_step() || confirmed_steps.contains(definite_step));
}

bool Recording::counts(const format::StepRecord& record) const {
  const auto source = static_cast<StepSource>(format::StepState::unpack(record.step_state).source);
  return source >= process.step_source &&
         (record.definite_step_plus_one == 0 || confirms(record.definite_step_plus_one - 1));
}

void Recording::count(const format::DamageCounts& damage, Losses& lost) const {
  lost[Loss::kDamagedChunks] += damage.damaged_chunks;
  lost[Loss::kCutChunks] += damage.cut_chunks;
  lost[Loss::kMissingBytes] += damage.missing_bytes;
  lost[Loss::kDamagedHeaders] += damage.damaged_stop_info ? 1 : 0;
  const bool has_dropped = process.dropped_ns > 0 || process.dropped_detail_ns > 0;
  lost[has_dropped ? Loss::kDroppedChunks : Loss::kMissingChunks] += damage.absent_chunks;
}

}  // namespace opscope::native
