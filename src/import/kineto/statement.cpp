#include "import/kineto/statement.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "import/kineto/item.h"
#include "io/json.h"

namespace opscope::kineto {
namespace {

struct Moment {
  int64_t& ns;
};

void fields(auto& each, Module& it) {
  each(it.type, it.parent, it.attribute, it.wraps, it.compiled);
}
void fields(auto& each, Context& it) { each(it.caller, it.module, it.method); }
void fields(auto& each, Definitions& it) { each(it.names, it.modules, it.contexts); }
void fields(auto& each, TensorType& it) { each(it.dtype, it.sizes); }
void fields(auto& each, Argument& it) { each(it.name, it.kind, it.value, it.tensors); }
void fields(auto& each, Signature& it) { each(it.serial, it.arguments); }
void fields(auto& each, Inputs& it) { each(it.root, it.shapes); }

void fields(auto& each, OpenThread& it) {
  each(it.os_thread, it.context, it.direction, it.activity, it.calls);
}

void fields(auto& each, Description& description) {
  Process& it = description.process;
  each(it.pid, it.role, it.rank, it.level, it.has_engine, it.has_memory, it.has_devices,
       it.is_imported, it.step_source, it.every, it.keep_bytes, it.call_cost_ns, it.node_cost_ns,
       it.module_cost_ns, it.notices, it.thread_names, it.state, it.error_number, it.last_step,
       it.dropped_ns, it.open_threads, description.lost, it.write_error);
}

void fields(auto& each, SignedSpan& signed_span) {
  Event& it = signed_span.span;
  each(Moment{it.start_ns}, Moment{it.end_ns}, it.kind, it.direction, it.id, it.context, it.thread,
       it.self_ns, it.outermost, it.source, it.activity, signed_span.signature, it.correlation,
       it.flops);
}

void fields(auto& each, StatedSlice& stated) {
  Event& it = stated.event;
  each(Moment{it.start_ns}, Moment{it.end_ns}, it.context, it.direction, it.activity, it.thread);
}

void fields(auto& each, StatedStep& stated) {
  Event& it = stated.event;
  each(Moment{it.start_ns}, Moment{it.end_ns}, it.step, it.step_info.level, it.step_info.complete,
       it.thread, it.step_info.samples, it.step_info.preempted_ns);
}

struct LaunchContext {
  Event event;
};

void fields(auto& each, LaunchContext& context) {
  Event& it = context.event;
  each(it.thread, it.context, it.direction, it.activity, it.work.innermost, it.outermost, it.source,
       it.work.with_flops);
}

struct StatedLaunch {
  LaunchContext from;
};

void fields(auto& each, StatedLaunch& launch) {
  Event& it = launch.from.event;
  each(Moment{it.work.launch_start_ns}, Moment{it.work.launch_end_ns}, launch.from,
       it.work.launch_name, it.step);
}

void fields(auto& each, StatedWork& stated) {
  Event it = stated.event;
  auto kind =
      static_cast<uint8_t>(static_cast<int>(it.kind) - static_cast<int>(EventKind::kKernel));
  std::optional<StatedLaunch> launch;
  if (it.has_launch) launch = {{it}};
  each(Moment{it.start_ns}, Moment{it.end_ns}, kind, it.id, it.work.device, it.work.stream,
       it.correlation, it.work.bytes, launch);
  Event& whole = stated.event = launch ? launch->from.event : it;
  whole.kind = kind < 3 ? static_cast<EventKind>(static_cast<int>(EventKind::kKernel) + kind)
                        : EventKind::kGap;
  whole.has_launch = launch.has_value();
  std::tie(whole.start_ns, whole.end_ns, whole.id, whole.work.device, whole.work.stream,
           whole.correlation, whole.work.bytes) =
      std::tie(it.start_ns, it.end_ns, it.id, it.work.device, it.work.stream, it.correlation,
               it.work.bytes);
}

void fields(auto& each, StatedMemory& stated) {
  Event& it = stated.event;
  each(Moment{it.start_ns}, it.memory.device, it.memory.bytes, it.memory.live_bytes, it.context,
       it.activity, it.memory.predates, it.memory.reported);
}

void fields(auto& each, CompilePhase& it) {
  each(Moment{it.start_ns}, Moment{it.end_ns}, it.name, it.depth);
}

void fields(auto& each, Compilation& it) {
  each(it.function, it.reason, it.error, it.graph_breaks, it.phases, it.thread, it.step);
}

template <class First, class Second>
void fields(auto& each, std::pair<First, Second>& it) {
  each(it.first, it.second);
}

template <class Type>
concept Whole = std::is_integral_v<Type> || std::is_enum_v<Type>;

class StatementWriter {
 public:
  StatementWriter(std::string& out, int64_t origin_ns) : out_(out), origin_ns_(origin_ns) {}

  void operator()(auto&&... values) {
    out_ += '[';
    ((put(values), out_ += ','), ...);
    out_.back() = ']';
  }

 private:
  void put(Moment& moment) { out_ += fmt::format_int(moment.ns - origin_ns_).c_str(); }
  void put(double& value) { out_ += fmt::to_string(std::isfinite(value) ? value : 0); }
  void put(std::string& text) { json::append_string(out_, text); }

  template <class Type>
  void put(std::optional<Type>& value) {
    value ? put(*value) : void(out_ += "null");
  }

  template <class Type>
  void put(Type& value) {
    if constexpr (Whole<Type>) {
      out_ += fmt::format_int(static_cast<int64_t>(value)).c_str();
    } else if constexpr (requires { value.begin(); }) {
      out_ += '[';
      for (auto& item : value) put(item), out_ += ',';
      if (!value.empty()) out_.pop_back();
      out_ += ']';
    } else {
      fields(*this, value);
    }
  }

  void put(const std::string& key) { json::append_string(out_, key); }

  std::string& out_;
  int64_t origin_ns_;
};

class StatementReader {
 public:
  StatementReader(std::string_view json, int64_t origin_ns, bool& is_valid)
      : json_(json), origin_ns_(origin_ns), is_valid_(is_valid) {}

  void operator()(auto&&... values) {
    is_valid_ &= json_.starts_with('[');
    const std::vector<std::string_view> items = json::items(json_);
    size_t next = 0;
    ((next < items.size() ? get(items[next++], values) : void()), ...);
  }

 private:
  int64_t integer(std::string_view json) {
    int64_t value = 0;
    const auto [end, error] = std::from_chars(json.begin(), json.end(), value);
    is_valid_ &= error == std::errc() && end == json.end();
    return value;
  }

  void get(std::string_view json, Moment& moment) {
    const int64_t offset_ns = integer(json);
    is_valid_ &= offset_ns >= -kLongestSpanNs && offset_ns <= kLongestSpanNs;
    if (is_valid_) moment.ns = origin_ns_ + offset_ns;
  }

  static void get(std::string_view json, double& value) {
    std::from_chars(json.begin(), json.end(), value);
  }
  static void get(std::string_view json, std::string& text) { text = json::to_text(json); }

  template <class Type>
  void get(std::string_view json, std::optional<Type>& value) {
    if (json != "null") get(json, value.emplace());
  }

  template <class Type>
  void get(std::string_view json, std::vector<Type>& values) {
    for (const std::string_view item : json::items(json)) get(item, values.emplace_back());
  }

  template <class Key, class Type>
  void get(std::string_view json, std::map<Key, Type>& values) {
    std::vector<std::pair<Key, Type>> entries;
    get(json, entries);
    values.insert(entries.begin(), entries.end());
  }

  template <class Type>
  void get(std::string_view json, Type& value) {
    if constexpr (Whole<Type>) {
      value = static_cast<Type>(integer(json));
    } else {
      StatementReader inner(json, origin_ns_, is_valid_);
      fields(inner, value);
    }
  }

  std::string_view json_;
  int64_t origin_ns_;
  bool& is_valid_;
};

template <size_t kIndex = 0>
std::optional<Statement> statement_of_type(size_t type) {
  if constexpr (kIndex < std::variant_size_v<Statement>) {
    return type == kIndex ? Statement(std::in_place_index<kIndex>)
                          : statement_of_type<kIndex + 1>(type);
  }
  return std::nullopt;
}

}  // namespace

void append_statement(std::string& out, Statement statement, uint64_t step, int64_t origin_ns) {
  size_t type = statement.index();
  std::visit([&](auto& held) { StatementWriter(out, origin_ns)(type, step, held); }, statement);
}

std::optional<Statement> parse_statement(std::string_view json, uint64_t& step, int64_t origin_ns) {
  bool is_valid = true;
  size_t type = SIZE_MAX;
  StatementReader reader(json, origin_ns, is_valid);
  reader(type);
  std::optional<Statement> statement = statement_of_type(type);
  if (statement) std::visit([&](auto& held) { reader(type, step, held); }, *statement);
  if (!is_valid) statement.reset();
  return statement;
}

}  // namespace opscope::kineto
