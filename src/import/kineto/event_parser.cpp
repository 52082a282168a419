#include "import/kineto/event_parser.h"

#include <algorithm>

#include "import/kineto/numbers.h"

namespace opscope::kineto {
namespace {

// The profiler before Kineto puts all devices in this process, and has a thread for each.
constexpr std::string_view kLegacyDevices = "\"CUDA functions\"";

// What distinct arguments may take: this much, and a sixteenth of the text read.
constexpr uint64_t kDetailBytes = uint64_t{24} << 20U;

Kind kind_of_category(std::string_view category) {
  const auto is = [category](auto... names) { return ((category == names) || ...); };
  using namespace std::string_view_literals;
  if (is("cpu_op"sv, "Operator"sv, "operator"sv)) return Kind::kOperator;
  if (is("python_function"sv)) return Kind::kFrame;
  if (is("kernel"sv, "Kernel"sv, "mtia_ccp_events"sv)) return Kind::kKernel;
  if (category.ends_with("_runtime") || category.ends_with("_driver") ||
      is("Runtime"sv, "runtime"sv, "hpu_op"sv)) {
    return Kind::kRuntime;
  }
  if (is("gpu_memcpy"sv, "Memcpy"sv, "memcpy"sv)) return Kind::kCopy;
  if (is("gpu_memset"sv, "Memset"sv, "memset"sv)) return Kind::kMemset;
  // Marks on a device's timeline, and the profiler's own.
  const bool is_mark = category.starts_with("gpu_") || category.starts_with("cuda_") ||
                       category.starts_with("mtia_") || category.starts_with("xpu_") ||
                       is("Trace"sv, "overhead"sv, "external_correlation"sv, "collective_comm"sv,
                          "hardware_counters"sv);
  return is_mark ? Kind::kOther : Kind::kScope;
}

Kind kind_of_frame(std::string_view name) {
  if (name.starts_with(kModulePrefix)) return Kind::kModule;
  if (name.starts_with("<built-in method run_backward ")) return Kind::kBackward;
  return is_users_frame(name) ? Kind::kFrame : Kind::kOther;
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
[[gnu::always_inline]] inline std::string_view EventParser::text(Key key) {
  const std::string_view value = scanner_[key];
  if (!value.starts_with('"') || scanner_.has_escapes()) [[unlikely]] {
    return decoded(value);
  }
  return {value.data() + 1, value.size() - 2};
}

std::string_view EventParser::decoded(std::string_view value) {
  return scratch_ = value == "null" ? "" : json::to_text(value);
}

[[gnu::always_inline]] inline int64_t EventParser::integer(Key key, int64_t otherwise) const {
  const int64_t number = integer_of(scanner_[key]);
  return number == kNoNumber ? otherwise : number;
}

int64_t EventParser::identity(Key key) {
  if (!scanner_.has(key)) return 0;
  std::string_view value = scanner_[key];
  if (value.starts_with('"')) {
    value = {value.data() + 1, value.size() - 2};
    if (value.starts_with("stream ")) value.remove_prefix(7);
  }
  const int64_t number = integer_of(value);
  return is_named(number) ? kNamedId + texts_.intern(text(key)) : number;
}

Kind EventParser::kind_of_span() {
  const Kind kind = kind_of_category(text(Key::kCategory));
  if (kind == Kind::kFrame) return kind_of_frame(text(Key::kName));
  if (kind != Kind::kOperator && kind != Kind::kScope) return kind;
  if (scanner_[Key::kPid] == kLegacyDevices) return Kind::kKernel;
  // Before 2022, annotations had the operators' category.
  const std::string_view name = text(Key::kName);
  if (name.starts_with("aten::")) return Kind::kOperator;
  if (name.starts_with(kStepPrefix) && name.size() > kStepPrefix.size() &&
      std::all_of(name.begin() + kStepPrefix.size(), name.end(), json::is_digit)) {
    return Kind::kStep;
  }
  const bool is_annotation =
      name.starts_with("Optimizer.") || name.starts_with("enumerate(Data") || name.starts_with('#');
  return is_annotation ? Kind::kScope : kind;
}

Kind EventParser::kind_of(char phase) {
  if (scanner_[Key::kStated].starts_with('[')) return Kind::kStated;
  switch (phase) {
    case 'X':
    case 'B':
      return kind_of_span();
    case 'E':
      return Kind::kEnd;
    case 'i':
    case 'I':
      return text(Key::kName) == "[memory]" ? Kind::kMemory : Kind::kOther;
    case 's':
    case 'f': {
      if (!keeps_json_) return Kind::kOther;
      const std::string_view category = text(Key::kCategory);
      return category == "ac2g" || category.starts_with("async") ? Kind::kLaunchFlow : Kind::kOther;
    }
    case 'M': {
      const std::string_view name = text(Key::kName);
      if (name == kProcessEvent) return Kind::kProcess;
      if (name == kMembersEvent) return Kind::kMembers;
      return name == "thread_name" ? Kind::kThreadName : Kind::kMetadata;
    }
    default:
      return Kind::kOther;
  }
}

// False if the item needs times that it lacks.
bool EventParser::read_times(char phase, Item& item, Faults& faults) const {
  const int64_t start_ns = nanoseconds_of(scanner_[Key::kTime]);
  const int64_t duration_ns = phase == 'X' ? nanoseconds_of(scanner_[Key::kDuration]) : 0;
  item.has_time = start_ns >= -kFarthestTimeNs && start_ns <= kFarthestTimeNs && duration_ns >= 0 &&
                  duration_ns <= kLongestSpanNs;
  if (!item.has_time) return item.kind > Kind::kEnd;
  item.event.start_ns = start_ns;
  item.event.duration_ns = duration_ns;
  item.has_quoted_time =
      scanner_[Key::kTime].starts_with('"') || scanner_[Key::kDuration].starts_with('"');
  if (item.has_quoted_time && item.kind <= Kind::kEnd) faults |= only(Fault::kQuotedTime);
  return true;
}

// Most calls repeat another's arguments, so they stay text until details.h is asked for them.
void EventParser::read_detail(uint64_t position_bytes, Item& item) {
  if (keeps_json_ || (!scanner_.has(Key::kSizes) && !scanner_.has(Key::kStack))) return;
  scratch_ = '[';
  for (const Key key : {Key::kSizes, Key::kTypes, Key::kValues, Key::kStack}) {
    scratch_ += scanner_.has(key) ? scanner_[key] : "0";
    scratch_ += key == Key::kStack ? ']' : ',';
  }
  item.event.detail = texts_.intern(scratch_, kDetailBytes + position_bytes / 16);
  item.lost_detail = item.event.detail == 0;
}

void EventParser::read_fields(uint64_t position_bytes, Item& item) {
  CompactEvent& event = item.event;
  item.pid = identity(Key::kPid);
  item.tid = identity(Key::kTid);
  if (item.kind == Kind::kMemory) {
    const bool is_cpu = integer(Key::kDeviceType, 0) == 0;
    event.name =
        static_cast<uint32_t>(is_cpu ? -1 : std::max<int64_t>(0, integer(Key::kDevice, 0)));
    event.duration_ns = std::clamp(integer(Key::kBytes, 0), -kLongestSpanNs, kLongestSpanNs);
    event.id = static_cast<uint64_t>(integer(Key::kAddress, 0));
    item.total_bytes = integer(Key::kTotalBytes, -1);
    return;
  }
  if (item.kind == Kind::kLaunchFlow) event.id = static_cast<uint64_t>(integer(Key::kId, 0));
  if (item.kind == Kind::kThreadName) event.name = texts_.intern(text(Key::kLabel));
  if (item.kind >= Kind::kEnd) return;
  event.name = texts_.intern(text(Key::kName));
  if (item.kind == Kind::kStep) {
    event.id = json::to_integer(text(Key::kName).substr(kStepPrefix.size())).value_or(0);
  } else if (item.kind == Kind::kOperator || item.kind == Kind::kScope) {
    const int64_t number = integer(Key::kSequence, -1);
    event.id = Sequence{number >= 0, static_cast<uint64_t>(number),
                        static_cast<uint16_t>(integer(Key::kForwardThread, 0))}
                   .pack();
    read_detail(position_bytes, item);
  } else if (item.kind >= Kind::kRuntime) {
    event.id = static_cast<uint64_t>(integer(Key::kCorrelation, 0));
  }
  if (is_work(item.kind)) {
    item.pid = integer(Key::kDevice, scanner_[Key::kPid] == kLegacyDevices ? item.tid : item.pid);
    item.tid = integer(Key::kStream, item.tid);
    if (item.kind != Kind::kKernel) event.detail = texts_.intern(scanner_[Key::kBytes]);
  }
}

const char* EventParser::parse(const char* at, uint64_t position_bytes, ItemBatch& batch,
                               Faults& faults) {
  const char* end = scanner_.scan(at);
  if (end == nullptr) return nullptr;
  if (scanner_.has_huge_integer()) faults |= only(Fault::kHugeInteger);
  const std::string_view phase = text(Key::kPhase);
  if (phase.size() != 1) {
    // Some writers close the list with an empty object.
    if (*json::skip_space(at + 1) != '}') faults |= only(Fault::kUnreadable);
    return end;
  }
  const char letter = phase[0];
  ++batch.events;
  const Kind kind = kind_of(letter);
  const bool is_ignored = kind >= Kind::kLaunchFlow && kind <= Kind::kOther && letter != 'B';
  if (is_ignored && !keeps_json_) return end;
  Item& item = batch.items.emplace_back();
  item.kind = kind;
  item.only_begins = letter == 'B';
  if (!read_times(letter, item, faults)) {
    faults |= only(Fault::kNoTime);
    batch.items.pop_back();
    return end;
  }
  read_fields(position_bytes, item);
  if (keeps_json_ || kind >= Kind::kProcess) {
    const std::string_view kept =
        kind == Kind::kStated ? scanner_[Key::kStated] : std::string_view(at, end);
    batch.json += kept;
    item.json_bytes = static_cast<uint32_t>(kept.size());
  }
  return end;
}

}  // namespace opscope::kineto
