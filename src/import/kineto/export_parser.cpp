#include "import/kineto/export_parser.h"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "import/kineto/payload_reader.h"
#include "model/python_stacks.h"

namespace opscope::kineto {
namespace {

// Keeps a view's sums in range.
bool is_in_range(int64_t amount) { return amount >= 0 && amount <= chrome::kLongestSpanNs; }

bool are_in_range(std::initializer_list<int64_t> of_either_sign) {
  return std::ranges::all_of(of_either_sign, [](int64_t amount) {
    return amount >= -chrome::kLongestSpanNs && amount <= chrome::kLongestSpanNs;
  });
}

}  // namespace

bool ExportParser::read(auto&& fields) {
  return fields_json_.empty() || PayloadReader(origin_ns_).read(fields_json_, fields);
}

bool ExportParser::translate(auto&... names) const {
  if (((names >= names_.size()) || ...)) return false;
  ((names = names_[names]), ...);
  return true;
}

bool ExportParser::has_valid_context(const auto& event_or_thread) const {
  return event_or_thread.context < process_.contexts.size() &&
         event_or_thread.direction <= Direction::kRecompute &&
         event_or_thread.activity <= Activity::kOther;
}

NameIndex ExportParser::add_name(std::string text) {
  process_.names.push_back(std::move(text));
  return static_cast<NameIndex>(process_.names.size() - 1);
}

bool ExportParser::send(const Event& event) {
  if (!has_valid_context(event) || event.end_ns < event.start_ns) return false;
  out_.events.emplace_back(event).coverage = coverage_;
  if (out_.is_full()) sink_.add(out_);
  return true;
}

bool ExportParser::parse_definitions() {
  chrome::NewDefinitions added;
  if (!read(added)) return false;
  for (std::string& name : added.names) names_.push_back(add_name(std::move(name)));
  const size_t modules = process_.modules.size() + added.modules.size();
  bool is_valid = true;
  for (Module& module : added.modules) {
    is_valid &=
        translate(module.type, module.attribute) && std::max(module.parent, module.wraps) < modules;
    process_.modules.push_back(is_valid ? module : Module());
  }
  for (Context& context : added.contexts) {
    is_valid &= context.caller < process_.contexts.size() && context.module < modules &&
                translate(context.method);
    process_.contexts.push_back(is_valid ? context : Context());
  }
  if (has_begun_) return is_valid && added.functions.empty() && added.stacks.empty();
  std::ranges::move(added.functions, std::back_inserter(process_.functions));
  for (const PythonStack& stack : added.stacks) {
    is_valid &= stack.caller < process_.stacks.size() && stack.function < process_.functions.size();
    process_.stacks.push_back(is_valid ? stack : PythonStack());
  }
  return is_valid;
}

bool ExportParser::parse_process() {
  Process parsed;
  parsed.kinds.clear();
  std::map<std::string, uint64_t> lost;
  const auto is_valid = [this](OpenThread& thread) {
    return has_valid_context(thread) &&
           std::ranges::all_of(thread.calls, [this](NameIndex& name) { return translate(name); });
  };
  if (!read(chrome::process_fields(parsed, lost)) || parsed.level > Level::kShapes ||
      parsed.state > ProcessState::kWriteError ||
      !std::ranges::all_of(parsed.open_threads, is_valid) ||
      std::ranges::any_of(parsed.python_threads, [this](const auto& it) {
        return it.second.last_stack >= process_.stacks.size() ||
               it.second.last_status > ThreadStatus::kBlocked;
      })) {
    return false;
  }
  lost_ = std::move(lost);
  notices_ = std::exchange(parsed.notices, {});
  if (parsed.write_error.empty() && parsed.error_number != 0) {
    parsed.write_error = std::generic_category().message(parsed.error_number);
  }
  parsed.is_attributed = true;
  if (has_begun_ || parsed.kinds.size() < kKindNames.size()) parsed.kinds = process_.kinds;
  parsed.file = std::move(process_.file);
  parsed.unix_offset_ns = process_.unix_offset_ns;
  parsed.names = std::move(process_.names);
  parsed.modules = std::move(process_.modules);
  parsed.contexts = std::move(process_.contexts);
  parsed.functions = std::move(process_.functions);
  parsed.stacks = std::move(process_.stacks);
  process_ = std::move(parsed);
  if (!has_begun_) cut_deep_stacks(process_);
  if (!std::exchange(has_begun_, true)) sink_.begin_process(process_);
  return true;
}

bool ExportParser::parse_signature() {
  const auto is_valid = [](const Argument& argument) {
    return argument.kind == Argument::Kind::kTensor ? argument.tensors.size() == 1
                                                    : argument.kind <= Argument::Kind::kTensorList;
  };
  auto signature = std::make_shared<Signature>();
  if (!read(*signature) || !std::ranges::all_of(signature->arguments, is_valid)) return false;
  if (const auto& origin = signature->origin) {
    const auto is_unknown = [this](auto& it) { return it.context >= process_.contexts.size(); };
    if (origin->shares.empty() || origin->shares.front().weight == 0 ||
        std::ranges::any_of(origin->shares, is_unknown)) {
      return false;
    }
  }
  // Events of this batch may still point to the one that it replaces.
  auto& slot = signatures_.at(signature->serial % chrome::kSignatureSlots);
  out_.signatures.push_back(std::exchange(slot, std::move(signature)));
  return true;
}

const Signature* ExportParser::find_signature(uint64_t serial) const {
  const auto& signature = signatures_.at(serial % chrome::kSignatureSlots);
  return serial != 0 && signature && signature->serial == serial ? signature.get() : nullptr;
}

bool ExportParser::parse_span() {
  Event span{.step = step_};
  uint64_t serial = 0;
  bool resumes = false;
  Event::RecorderTime recorder = {};
  if (!read(chrome::span_fields(span, serial, resumes, recorder)) || !span.is_span() ||
      !are_in_range({recorder.total_ns, recorder.self_ns, recorder.paging_ns})) {
    return false;
  }
  if (span.is_call()) span.recorder = recorder;
  if (span.kind == EventKind::kModule) span.begin = {.resumes = resumes};
  const bool is_defined = span.kind == EventKind::kModule
                              ? span.id < process_.modules.size() && span.context != kOutside
                              : span.kind == EventKind::kPhase || translate(span.id);
  span.signature = find_signature(serial);
  return is_defined && translate(span.outermost, span.source) && is_in_range(span.self_ns) &&
         span.flops >= 0 && send(span);
}

bool ExportParser::parse_slice() {
  Event slice{.kind = EventKind::kSlice, .step = step_, .recorder = {}};
  uint64_t serial = 0;
  if (!read(chrome::slice_fields(slice, serial)) ||
      !are_in_range({slice.recorder.total_ns, slice.recorder.paging_ns}))
    return false;
  slice.signature = find_signature(serial);
  if (!translate(slice.source) || !send(slice)) return false;
  is_reordered_ |= slice.end_ns < last_step_end_ns_;
  return true;
}

bool ExportParser::parse_step() {
  Event step{.kind = EventKind::kStep, .step_info = {}};
  if (!read(chrome::step_fields(step)) || step.step_info.level > Level::kShapes ||
      step.id >= process_.kinds.size() || !is_in_range(step.step_info.preempted_ns) ||
      !are_in_range({step.step_info.recorder_ns, step.step_info.unsliced_recorder_ns}) ||
      wall_ns_ > chrome::kFarthestTimeNs || !send(step)) {
    return false;
  }
  last_step_end_ns_ = step.end_ns;
  wall_ns_ += step.duration_ns();
  return true;
}

bool ExportParser::parse_work() {
  constexpr std::array kKinds = {EventKind::kKernel, EventKind::kCopy, EventKind::kMemset};
  Event event{.step = step_};
  uint8_t kind = 0;
  uint64_t serial = 0;
  bool has_launch = false;
  if (!read(chrome::work_fields(event, kind, has_launch, serial)) || kind >= kKinds.size())
    return false;
  event.has_launch = has_launch;
  event.signature = find_signature(serial);
  event.kind = kKinds.at(kind);
  Event::Work& work = event.work;
  return is_in_range(work.bytes) &&
         translate(event.id, event.outermost, event.source, work.launch_name, work.innermost,
                   work.with_flops) &&
         send(event);
}

bool ExportParser::parse_memory() {
  Event change{.kind = EventKind::kMemory, .step = step_, .memory = {}};
  if (!read(chrome::memory_fields(change))) return false;
  change.end_ns = change.start_ns;
  return are_in_range({change.memory.bytes}) && is_in_range(change.memory.live_bytes) &&
         send(change);
}

bool ExportParser::parse_compilation() {
  chrome::ExportedCompilation whole;
  if (!read(whole) || whole.phases.empty()) return false;
  uint32_t deepest = 0;
  for (const auto& [name, depth, start_ns, end_ns] : whole.phases) {
    if (depth > deepest || (depth == 0 && deepest != 0) || end_ns < start_ns) return false;
    deepest = depth + 1;
  }
  const auto name_or_zero = [this](const std::string& text) {
    return text.empty() ? 0 : add_name(text);
  };
  const Event::Compile first{0, add_name(whole.function), name_or_zero(whole.reason),
                             name_or_zero(whole.error)};
  for (const auto& [name, depth, start_ns, end_ns] : whole.phases) {
    send({.kind = EventKind::kCompile,
          .activity = Activity::kCompile,
          .id = add_name(name),
          .thread = whole.thread,
          .start_ns = start_ns,
          .end_ns = end_ns,
          .step = step_,
          .compile = depth == 0 ? first : Event::Compile{depth, 0, 0, 0}});
  }
  for (const std::string& reason : whole.graph_breaks) {
    send({.kind = EventKind::kGraphBreak,
          .id = add_name(reason),
          .thread = whole.thread,
          .step = step_});
  }
  return true;
}

bool ExportParser::parse_inputs() {
  Event call{.kind = EventKind::kInputs, .step = step_};
  std::string shapes;
  if (!read(chrome::inputs_fields(call, shapes))) return false;
  call.signature = out_.signatures.emplace_back(make_inputs(std::move(shapes))).get();
  call.end_ns = call.start_ns;
  return send(call);
}

bool ExportParser::parse_root_call() {
  Event call{.kind = EventKind::kRootCall, .step = step_, .root_call = {}};
  return read(chrome::root_call_fields(call)) && call.id < process_.kinds.size() &&
         is_in_range(call.root_call.lead_ns) && send(call);
}

bool ExportParser::parse_sample() {
  Event event{.kind = EventKind::kSample, .step = step_, .sample = {}};
  if (!read(chrome::sample_fields(event))) return false;
  event.end_ns = event.start_ns;
  const Event::Sample& sample = event.sample;
  return event.id != 0 && std::max(event.id, sample.holder_stack) < process_.stacks.size() &&
         sample.status <= ThreadStatus::kBlocked && is_in_range(sample.ns) &&
         translate(event.outermost) && send(event);
}

bool ExportParser::parse_cpu_usage() {
  Event event{.kind = EventKind::kCpuUsage, .step = step_, .cpu_usage = {}};
  const Event::CpuUsage& usage = event.cpu_usage;
  return read(chrome::cpu_usage_fields(event)) && is_in_range(usage.cpu_ns) &&
         is_in_range(usage.queued_ns) && is_in_range(usage.longest_queued_ns) &&
         is_in_range(usage.throttled_ns) && send(event);
}

bool ExportParser::parse_collective() {
  Event event{.kind = EventKind::kCollective, .step = step_, .collective = {}};
  uint64_t serial = 0;
  if (!read(chrome::collective_fields(event, serial))) return false;
  event.signature = find_signature(serial);
  return event.signature != nullptr && event.signature->collective &&
         event.collective.state <= CollectiveState::kUnfinished &&
         is_in_range(event.collective.exposed_ns) && translate(event.id) && send(event);
}

bool ExportParser::parse_out_of_memory() {
  Event event{.kind = EventKind::kOutOfMemory, .step = step_};
  if (!read(chrome::out_of_memory_fields(event))) return false;
  event.end_ns = event.start_ns;
  return translate(event.id) && send(event);
}

bool ExportParser::parse(chrome::PayloadType type) {
  using enum chrome::PayloadType;
  if (!has_begun_ && type != kDefinitions && type != kProcess) return false;
  switch (type) {
    case kDefinitions:
      return parse_definitions();
    case kProcess:
      return parse_process();
    case kSignature:
      return parse_signature();
    case kSpan:
      return parse_span();
    case kSlice:
      return parse_slice();
    case kStep:
      return parse_step();
    case kWork:
      return parse_work();
    case kMemory:
      return parse_memory();
    case kCompilation:
      return parse_compilation();
    case kInputs:
      return parse_inputs();
    case kRootCall:
      return parse_root_call();
    case kSample:
      return parse_sample();
    case kCpuUsage:
      return parse_cpu_usage();
    case kCollective:
      return parse_collective();
    case kOutOfMemory:
      return parse_out_of_memory();
  }
  return false;
}

void ExportParser::add(std::string_view payload, int64_t origin_ns) {
  uint64_t type = UINT64_MAX;
  step_ = 0;
  fields_json_ = {};
  origin_ns_ = origin_ns;
  coverage_ = Coverage::kOwnStep;
  const bool is_valid =
      PayloadReader(0).read(payload, chrome::list(type, step_, fields_json_, coverage_)) &&
      coverage_ <= Coverage::kPhasesOnly && type <= UINT8_MAX &&
      parse(static_cast<chrome::PayloadType>(type));
  if (!is_valid) skip();
}

void ExportParser::finish() {
  if (!has_begun_) sink_.begin_process(process_);
  sink_.add(out_);
  for (const LossDescription& it : kLossTable) process_.lost[it.loss] += lost_[std::string(it.key)];
  process_.notices.insert(process_.notices.begin(), notices_.begin(), notices_.end());
  if (is_reordered_) {
    process_.notices.push_back(process_.file +
                               " was exported by opscope and has been reordered since, so the "
                               "figures of single steps are wrong. Export it again.");
  }
  if (skipped_ != 0) {
    process_.lost[Loss::kSkippedEvents] += skipped_;
    process_.notices.push_back(
        fmt::format("{} was exported by opscope and has been changed since: {} of its events no "
                    "longer make sense, and are skipped.",
                    process_.file, skipped_));
  }
  sink_.end_process(0);
}

}  // namespace opscope::kineto
