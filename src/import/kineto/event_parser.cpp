#include "import/kineto/event_parser.h"

#include <algorithm>

#include "import/kineto/activity_types.h"
#include "import/kineto/collective_details.h"
#include "import/kineto/numbers.h"
#include "model/collectives.h"

namespace opscope::kineto {
namespace {

// The profiler before Kineto puts all devices in this process, and has a thread for each.
constexpr std::string_view kLegacyDevices = "\"CUDA functions\"";

// What distinct arguments may take: this much, and a sixteenth of the text read.
constexpr uint64_t kDetailBytes = uint64_t{24} << 20U;

Category category_of_frame(std::string_view name) {
  if (name.starts_with(kModulePrefix)) return Category::kModule;
  if (name.starts_with("<built-in method run_backward ")) return Category::kBackward;
  if (is_users_frame(name)) return Category::kFrame;
  return name.ends_with(kForwardSuffix) ? Category::kTorchForwardFrame : Category::kOther;
}

}  // namespace

bool is_users_frame(std::string_view frame) {
  if (frame.starts_with("torch/") || frame.starts_with("<built-in")) return false;
  const auto has = [frame](std::string_view part) {
    return frame.find(part) != std::string_view::npos;
  };
  return has("): ") && !frame.starts_with("torch\\") && !has("-packages/torch/") &&
         !has("-packages\\torch\\");
}

// Valid until the next call.
[[gnu::always_inline]] inline std::string_view EventParser::text(JsonKey key) {
  const std::string_view value = scanner_[key];
  if (!value.starts_with('"') || scanner_.has_escapes()) [[unlikely]] {
    return decoded(value);
  }
  return {value.data() + 1, value.size() - 2};
}

std::string_view EventParser::decoded(std::string_view value) {
  return scratch_ = value == "null" ? "" : json::to_text(value);
}

[[gnu::always_inline]] inline int64_t EventParser::integer(JsonKey key, int64_t otherwise) const {
  const int64_t number = integer_of(scanner_[key]);
  return number == kNoNumber ? otherwise : number;
}

int64_t EventParser::identity(JsonKey key) {
  if (!scanner_.has(key)) return 0;
  std::string_view value = scanner_[key];
  if (value.starts_with('"')) {
    value = {value.data() + 1, value.size() - 2};
    if (value.starts_with("stream ")) value.remove_prefix(7);
  }
  const int64_t number = integer_of(value);
  return is_named(number) ? kNamedId + strings_.intern(text(key)) : number;
}

Category EventParser::category_of_span() {
  const std::string_view type = text(JsonKey::kCategory);
  const Category category = category_of_type(type).value_or(Category::kScope);
  if (category == Category::kKernel && type.starts_with("mtia")) {
    return category_of_mtia_event(text(JsonKey::kName));
  }
  if (category == Category::kFrame) return category_of_frame(text(JsonKey::kName));
  if (category != Category::kOperator && category != Category::kScope) return category;
  if (scanner_[JsonKey::kPid] == kLegacyDevices) return Category::kKernel;
  // Before 2022, annotations had the operators' category.
  const std::string_view name = text(JsonKey::kName);
  if (name.starts_with("aten::")) return Category::kOperator;
  if (name.starts_with(kStepPrefix) && name.size() > kStepPrefix.size() &&
      std::all_of(name.begin() + kStepPrefix.size(), name.end(), json::is_digit)) {
    return Category::kStep;
  }
  const bool is_annotation = name.starts_with("Optimizer.") || name.starts_with("enumerate(Data") ||
                             name.starts_with('#') || is_cpu_collective(name);
  return is_annotation ? Category::kScope : category;
}

Category EventParser::category_of(char phase) {
  if (scanner_[JsonKey::kPayload].starts_with('[')) return Category::kPayload;
  switch (phase) {
    case 'X':
    case 'B':
      return category_of_span();
    case 'E':
      return Category::kEnd;
    case 'i':
    case 'I':
      return text(JsonKey::kName) == "[memory]" ? Category::kMemory : Category::kOther;
    case 's':
    case 'f': {
      if (!keeps_json_) return Category::kOther;
      const std::string_view cat = text(JsonKey::kCategory);
      return cat == "ac2g" || cat.starts_with("async") ? Category::kLaunchFlow : Category::kOther;
    }
    case 'M': {
      const std::string_view name = text(JsonKey::kName);
      if (name == chrome::kProcessEvent) return Category::kProcess;
      if (name == chrome::kMembersEvent) return Category::kMembers;
      if (name == "process_name") return Category::kProcessName;
      return name == "thread_name" ? Category::kThreadName : Category::kMetadata;
    }
    default:
      return Category::kOther;
  }
}

// False if the event needs times that it lacks.
bool EventParser::read_times(char phase, ParsedEvent& parsed, Faults& faults) const {
  const int64_t start_ns = nanoseconds_of(scanner_[JsonKey::kTime]);
  const int64_t duration_ns = phase == 'X' ? nanoseconds_of(scanner_[JsonKey::kDuration]) : 0;
  parsed.has_time = start_ns >= -kFarthestTimeNs && start_ns <= kFarthestTimeNs &&
                    duration_ns >= 0 && duration_ns <= kLongestSpanNs;
  if (!parsed.has_time) return parsed.category > Category::kEnd;
  parsed.event.start_ns = start_ns;
  parsed.event.duration_ns = duration_ns;
  parsed.has_quoted_time =
      scanner_[JsonKey::kTime].starts_with('"') || scanner_[JsonKey::kDuration].starts_with('"');
  if (parsed.has_quoted_time && parsed.category <= Category::kEnd)
    faults |= fault_bit(Fault::kQuotedTime);
  return true;
}

// Most calls repeat another's arguments, so they stay text until call_details.h is asked for them.
void EventParser::read_detail(uint64_t position_bytes, ParsedEvent& parsed) {
  if (keeps_json_ || (!scanner_.has(JsonKey::kSizes) && !scanner_.has(JsonKey::kStack))) return;
  scratch_ = '[';
  for (const JsonKey key : {JsonKey::kSizes, JsonKey::kTypes, JsonKey::kValues, JsonKey::kStack}) {
    scratch_ += scanner_.has(key) ? scanner_[key] : "0";
    scratch_ += key == JsonKey::kStack ? ']' : ',';
  }
  parsed.event.detail = strings_.intern(scratch_, kDetailBytes + position_bytes / 16);
  parsed.lost_detail = parsed.event.detail == 0;
}

void EventParser::read_fields(uint64_t position_bytes, ParsedEvent& parsed) {
  CompactEvent& event = parsed.event;
  parsed.pid = identity(JsonKey::kPid);
  parsed.tid = identity(JsonKey::kTid);
  if (parsed.category == Category::kMemory) {
    const bool is_cpu = integer(JsonKey::kDeviceType, 0) == 0;
    event.name =
        static_cast<uint32_t>(is_cpu ? -1 : std::max<int64_t>(0, integer(JsonKey::kDevice, 0)));
    event.duration_ns = std::clamp(integer(JsonKey::kBytes, 0), -kLongestSpanNs, kLongestSpanNs);
    event.id = static_cast<uint64_t>(integer(JsonKey::kAddress, 0));
    parsed.total_bytes = integer(JsonKey::kTotalBytes, -1);
    return;
  }
  if (parsed.category == Category::kLaunchFlow)
    event.id = static_cast<uint64_t>(integer(JsonKey::kId, 0));
  if (parsed.category == Category::kThreadName || parsed.category == Category::kProcessName) {
    event.name = strings_.intern(text(JsonKey::kLabel));
  }
  if (parsed.category >= Category::kEnd) return;
  if (parsed.category == Category::kScope && !category_of_type(text(JsonKey::kCategory))) {
    parsed.unknown_type = strings_.intern(text(JsonKey::kCategory));
  }
  event.name = strings_.intern(text(JsonKey::kName));
  if (parsed.category == Category::kStep) {
    event.id = json::to_integer(text(JsonKey::kName).substr(kStepPrefix.size())).value_or(0);
  } else if (parsed.category == Category::kOperator || parsed.category == Category::kScope) {
    const int64_t number = integer(JsonKey::kSequence, -1);
    event.id = SequenceNumber{number >= 0, static_cast<uint64_t>(number),
                              static_cast<uint16_t>(integer(JsonKey::kForwardThread, 0))}
                   .pack();
    read_detail(position_bytes, parsed);
  } else if (parsed.category >= Category::kRuntime) {
    event.id = static_cast<uint64_t>(integer(JsonKey::kCorrelation, 0));
  }
  if (is_work(parsed.category)) {
    parsed.pid = integer(JsonKey::kDevice,
                         scanner_[JsonKey::kPid] == kLegacyDevices ? parsed.tid : parsed.pid);
    parsed.tid = integer(JsonKey::kStream, parsed.tid);
    if (parsed.category != Category::kKernel) {
      event.detail = strings_.intern(scanner_[JsonKey::kBytes]);
    } else if (!scanner_[JsonKey::kLabel].empty()) {
      event.detail = strings_.intern(text(JsonKey::kLabel));
    }
  }
}

const char* EventParser::parse(const char* at, uint64_t position_bytes, ParsedBatch& batch,
                               Faults& faults) {
  const char* end = scanner_.scan(at);
  if (end == nullptr) return nullptr;
  if (scanner_.has_huge_integer()) faults |= fault_bit(Fault::kHugeInteger);
  const std::string_view phase = text(JsonKey::kPhase);
  if (phase.size() != 1) {
    // Some writers close the list with an empty object.
    if (*json::skip_space(at + 1) != '}') faults |= fault_bit(Fault::kUnreadable);
    return end;
  }
  const char letter = phase[0];
  ++batch.event_count;
  const Category category = category_of(letter);
  const bool is_ignored =
      category >= Category::kLaunchFlow && category <= Category::kOther && letter != 'B';
  if (is_ignored && !keeps_json_) return end;
  ParsedEvent& parsed = batch.events.emplace_back();
  parsed.category = category;
  parsed.only_begins = letter == 'B';
  if (!read_times(letter, parsed, faults)) {
    faults |= fault_bit(Fault::kNoTime);
    batch.events.pop_back();
    return end;
  }
  read_fields(position_bytes, parsed);
  if (category == Category::kKernel && !keeps_json_ && text(JsonKey::kName).starts_with("nccl")) {
    if (const std::string details = collective_details({at, end}); !details.empty()) {
      parsed.event.detail = strings_.intern(details);
    }
  }
  if (keeps_json_ || category >= Category::kProcess) {
    const std::string_view kept =
        category == Category::kPayload ? scanner_[JsonKey::kPayload] : std::string_view(at, end);
    batch.json += kept;
    parsed.json_bytes = static_cast<uint32_t>(kept.size());
  }
  return end;
}

}  // namespace opscope::kineto
