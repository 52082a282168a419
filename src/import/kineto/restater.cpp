#include "import/kineto/restater.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace opscope::kineto {
namespace {

// Keeps a view's sums in range.
bool is_modest(int64_t amount) { return amount >= 0 && amount <= kLongestSpanNs; }

bool runs_forward(const auto& timed) { return timed.start_ns <= timed.end_ns; }

}  // namespace

bool Restater::has_names(std::initializer_list<NameIndex*> names) const {
  for (NameIndex* name : names) {
    if (*name >= names_.size()) return false;
    *name = names_[*name];
  }
  return true;
}

NameIndex Restater::add_name(std::string text) {
  process_.names.push_back(std::move(text));
  return static_cast<NameIndex>(process_.names.size() - 1);
}

bool Restater::send(Event event) {
  if (!is_placed(event) || !runs_forward(event)) return false;
  event.step = step_;
  out_.events.push_back(event);
  if (out_.is_full()) sink_.add(out_);
  return true;
}

template <class Placed>
bool Restater::is_placed(const Placed& placed) const {
  return placed.context < process_.contexts.size() && placed.direction <= Direction::kRecompute &&
         placed.activity <= Activity::kOther;
}

bool Restater::apply(Definitions& definitions) {
  for (std::string& name : definitions.names) names_.push_back(add_name(std::move(name)));
  const size_t modules = process_.modules.size() + definitions.modules.size();
  bool is_valid = true;
  for (Module& module : definitions.modules) {
    is_valid &= has_names({&module.type, &module.attribute}) &&
                std::max(module.parent, module.wraps) < modules;
    process_.modules.push_back(is_valid ? module : Module());
  }
  for (Context& context : definitions.contexts) {
    is_valid &= context.caller < process_.contexts.size() && context.module < modules &&
                has_names({&context.method});
    process_.contexts.push_back(is_valid ? context : Context());
  }
  return is_valid;
}

bool Restater::apply(Description& description) {
  Process& stated = description.process;
  const auto is_open = [this](OpenThread& thread) {
    return is_placed(thread) && std::all_of(thread.calls.begin(), thread.calls.end(),
                                            [this](NameIndex& name) { return has_names({&name}); });
  };
  if (stated.level > Level::kShapes || stated.state > ProcessState::kWriteError ||
      !std::all_of(stated.open_threads.begin(), stated.open_threads.end(), is_open)) {
    return false;
  }
  lost_ = std::move(description.lost);
  notices_ = std::exchange(stated.notices, {});
  stated.file = std::move(process_.file);
  stated.unix_offset_ns = process_.unix_offset_ns;
  stated.is_attributed = true;
  if (stated.write_error.empty() && stated.error_number != 0)
    stated.write_error = std::generic_category().message(stated.error_number);
  stated.names = std::move(process_.names);
  stated.modules = std::move(process_.modules);
  stated.contexts = std::move(process_.contexts);
  process_ = std::move(stated);
  if (!std::exchange(has_begun_, true)) sink_.begin_process(process_);
  return true;
}

bool Restater::apply(Signature& signature) {
  const auto is_whole = [](const Argument& argument) {
    return argument.kind == Argument::Kind::kTensor ? argument.tensors.size() == 1
                                                    : argument.kind <= Argument::Kind::kTensorList;
  };
  if (!std::all_of(signature.arguments.begin(), signature.arguments.end(), is_whole)) return false;
  auto& slot = signatures_.at(signature.serial % kSignatureSlots);
  out_.signatures.push_back(std::exchange(slot, std::make_shared<Signature>(std::move(signature))));
  return true;
}

bool Restater::apply(SignedSpan& signed_span) {
  auto& [span, serial] = signed_span;
  const bool is_known = span.kind == EventKind::kModule
                            ? span.id < process_.modules.size() && span.context != kOutside
                            : span.kind == EventKind::kPhase || has_names({&span.id});
  const auto& signature = signatures_.at(serial % kSignatureSlots);
  if (serial != 0 && signature && signature->serial == serial) span.signature = signature.get();
  return is_known && span.is_span() && has_names({&span.outermost, &span.source}) &&
         is_modest(span.self_ns) && span.flops >= 0 && send(span);
}

bool Restater::apply(StatedSlice& slice) {
  if (!send(slice.event)) return false;
  is_reordered_ |= slice.event.end_ns < stepped_until_ns_;
  return true;
}

bool Restater::apply(StatedStep& stated) {
  const Event& step = stated.event;
  step_ = step.step;
  if (step.step_info.level > Level::kShapes || !is_modest(step.step_info.preempted_ns) ||
      wall_ns_ > kFarthestTimeNs || !send(step)) {
    return false;
  }
  stepped_until_ns_ = step.end_ns;
  wall_ns_ += step.duration_ns();
  return true;
}

bool Restater::apply(StatedWork& stated) {
  Event& it = stated.event;
  return it.is_work() && is_modest(it.work.bytes) &&
         has_names({&it.id, &it.work.launch_name, &it.work.innermost, &it.outermost, &it.source,
                    &it.work.with_flops}) &&
         send(it);
}

bool Restater::apply(StatedMemory& stated) {
  const Event::Memory& change = stated.event.memory;
  stated.event.end_ns = stated.event.start_ns;
  return change.bytes >= -kLongestSpanNs && change.bytes <= kLongestSpanNs &&
         is_modest(change.live_bytes) && send(stated.event);
}

bool Restater::apply(Compilation& compilation) {
  if (compilation.phases.empty()) return false;
  uint32_t deepest = 0;
  for (const CompilePhase& phase : compilation.phases) {
    if (phase.depth > deepest || (phase.depth == 0 && deepest != 0) || !runs_forward(phase))
      return false;
    deepest = phase.depth + 1;
  }
  const auto optional_name = [this](const std::string& text) {
    return text.empty() ? 0 : add_name(text);
  };
  for (const CompilePhase& phase : compilation.phases) {
    Event::Compile compile{phase.depth};
    if (phase.depth == 0)
      compile = {0, add_name(compilation.function), optional_name(compilation.reason),
                 optional_name(compilation.error)};
    send({.kind = EventKind::kCompile,
          .activity = Activity::kCompile,
          .id = add_name(phase.name),
          .thread = compilation.thread,
          .start_ns = phase.start_ns,
          .end_ns = phase.end_ns,
          .compile = compile});
  }
  for (const std::string& reason : compilation.graph_breaks) {
    send({.kind = EventKind::kGraphBreak, .id = add_name(reason), .thread = compilation.thread});
  }
  return true;
}

bool Restater::apply(Inputs& inputs) {
  const Signature* shapes = out_.signatures.emplace_back(make_inputs(inputs.shapes)).get();
  return inputs.root != kOutside &&
         send({.kind = EventKind::kInputs, .context = inputs.root, .signature = shapes});
}

void Restater::add(const Item& item, std::string_view json) {
  std::optional<Statement> statement = parse_statement(json, step_, item.event.start_ns);
  const auto apply_it = [&](auto& held) { return apply(held); };
  const bool is_due = statement && (has_begun_ || std::holds_alternative<Definitions>(*statement) ||
                                    std::holds_alternative<Description>(*statement));
  if (!is_due || !std::visit(apply_it, *statement)) ++skipped_;
}

void Restater::finish() {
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
