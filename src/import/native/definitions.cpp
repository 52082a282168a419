#include "import/native/definitions.h"

#include "format/codec.h"

namespace opscope::native {
namespace {

using format::Kind;
using format::Property;

/// By id. A later definition replaces an earlier one.
struct Stated {
  std::map<uint64_t, std::string> names;
  std::map<uint64_t, std::array<uint64_t, format::kMaxFields>> modules;
};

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

bool define(Process& process, Stated& stated, const format::Record& record, std::string_view text) {
  const auto& fields = record.fields;
  if (record.kind == Kind::kProperty) set_property(process, fields[0], fields[1], text);
  if (record.kind != Kind::kName && record.kind != Kind::kModuleDef) return true;
  if (fields[0] == 0) return false;
  if (record.kind == Kind::kName) {
    stated.names[fields[0]] = text;
  } else {
    stated.modules[fields[0]] = fields;
  }
  return true;
}

void number_definitions(Stated& stated, NativeDefinitions& definitions) {
  auto& [process, names, modules] = definitions;
  for (auto& [id, text] : stated.names) {
    names.add(id);
    process.names.push_back(std::move(text));
  }
  for (const auto& entry : stated.modules) modules.add(entry.first);
  for (const auto& [id, fields] : stated.modules) {
    process.modules.push_back({names.find(fields[1]), modules.find(fields[2]),
                               names.find(fields[3]), modules.find(fields[4]),
                               (fields[5] & format::kCompiledModule) != 0, id});
  }
}

}  // namespace

NativeDefinitions read_definitions(format::FileReader& file) {
  const format::Opening& opening = file.opening();
  NativeDefinitions definitions;
  Process& process = definitions.process;
  process.pid = opening.pid;
  process.level = opening.level;
  process.every = opening.every;
  process.keep_bytes = opening.keep_bytes;
  process.unix_offset_ns = static_cast<int64_t>(static_cast<uint64_t>(opening.start_unix_ns) -
                                                static_cast<uint64_t>(opening.start.monotonic_ns));

  std::vector<uint8_t> body;
  Stated stated;
  for (const format::ChunkEntry& chunk : file.chunks()) {
    if (chunk.header.stream != format::kDefinitionStream) break;
    if (!file.load(chunk, body)) continue;
    format::RecordDecoder decoder(body);
    format::Record record;
    std::string_view text;
    while (decoder.next(record) && decoder.take_text(record.lead, text)) {
      if (!define(process, stated, record, text)) ++process.lost["malformed_records"];
    }
    if (decoder.malformed()) ++process.lost["malformed_records"];
  }
  number_definitions(stated, definitions);
  return definitions;
}

}  // namespace opscope::native
