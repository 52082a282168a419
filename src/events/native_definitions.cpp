#include "events/native_definitions.h"

#include "trace/codec.h"

namespace opscope::events {
namespace {

using trace::Kind;
using trace::Property;

// Ids are dense, so even after damage a real one is never far beyond those already seen.
constexpr uint64_t kMaxIdLeap = uint64_t{1} << 16U;

template <class Item>
Item* slot_for(std::vector<Item>& items, uint64_t id, uint64_t most) {
  if (id == 0 || id > most) return nullptr;
  if (id >= items.size()) items.resize(id + 1);
  return &items[id];
}

void set_property(Process& process, uint64_t property, uint64_t number, std::string_view text) {
  if (property > UINT8_MAX) return;
  switch (static_cast<Property>(property)) {
    case Property::kRole:
      process.role = text;
      break;
    case Property::kRank:
      process.rank = number;
      break;
    case Property::kStepSource:
      process.step_source = static_cast<StepSource>(number & 3U);
      break;
    case Property::kNotice:
      process.notices.emplace_back(text);
      break;
    case Property::kOperatorCostPs:
      process.call_cost_ns = static_cast<double>(number) / 1000;
      break;
    case Property::kNodeCostPs:
      process.node_cost_ns = static_cast<double>(number) / 1000;
      break;
    case Property::kModuleCostPs:
      process.module_cost_ns = static_cast<double>(number) / 1000;
      break;
    case Property::kHasMemory:
      process.has_memory = number != 0;
      break;
    case Property::kHasDevices:
      process.has_devices = number != 0;
      break;
    case Property::kDroppedDeviceRecords:
      process.lost["dropped_device_records"] = number;
      break;
    case Property::kNoEngine:
      process.has_engine = number == 0;
      break;
  }
}

bool define(Process& process, const trace::Record& record, std::string_view text,
            uint64_t highest_id) {
  const auto& fields = record.fields;
  const auto index = [&](size_t field) { return static_cast<uint32_t>(fields[field]); };
  if (record.kind == Kind::kName) {
    const size_t known = process.names.size();
    std::string* name = slot_for(process.names, fields[0], highest_id);
    if (name == nullptr) return false;
    for (size_t id = known; id < fields[0]; ++id) process.names[id] = process.names[0];
    *name = text;
  } else if (record.kind == Kind::kModuleDef) {
    Module* module = slot_for(process.modules, fields[0], highest_id);
    if (module == nullptr) return false;
    *module = {index(1), index(2), index(3), index(4), (fields[5] & trace::kCompiledModule) != 0};
  } else if (record.kind == Kind::kProperty) {
    set_property(process, fields[0], fields[1], text);
  }
  return true;
}

void clear_dangling_indices(Process& process) {
  for (Module& module : process.modules) {
    for (NameIndex* name : {&module.type, &module.attribute}) {
      if (*name >= process.names.size()) *name = 0;
    }
    for (ModuleIndex* other : {&module.parent, &module.wraps}) {
      if (*other >= process.modules.size()) *other = kNoModule;
    }
  }
}

}  // namespace

Process read_definitions(trace::FileReader& file) {
  const trace::Opening& opening = file.opening();
  Process process;
  process.pid = opening.pid;
  process.level = opening.level;
  process.every = opening.every;
  process.keep_bytes = opening.keep_bytes;
  process.unix_offset_ns = static_cast<int64_t>(static_cast<uint64_t>(opening.start_unix_ns) -
                                                static_cast<uint64_t>(opening.start.monotonic_ns));

  std::vector<uint8_t> body;
  uint64_t highest_id = kMaxIdLeap;
  for (const trace::ChunkEntry& chunk : file.chunks()) {
    if (chunk.header.stream != trace::kDefinitionStream) break;
    if (!file.load(chunk, body)) continue;
    trace::RecordDecoder decoder(body);
    trace::Record record;
    std::string_view text;
    while (decoder.next(record) && decoder.take_text(record.lead, text)) {
      if (!define(process, record, text, ++highest_id)) ++process.lost["malformed_records"];
    }
    if (decoder.malformed()) ++process.lost["malformed_records"];
  }
  clear_dangling_indices(process);
  return process;
}

}  // namespace opscope::events
