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

bool Restater::has_names(std::initializer_list<NameIndex> names) const {
  return std::max(names) < process_.names.size();
}

template <class Placed>
bool Restater::is_placed(const Placed& placed) const {
  return placed.context < process_.contexts.size() && placed.direction <= Direction::kRecompute &&
         placed.activity <= Activity::kOther;
}

bool Restater::apply(Definitions& definitions, bool /*is_admitted*/) {
  std::move(definitions.names.begin(), definitions.names.end(), std::back_inserter(process_.names));
  const size_t modules = process_.modules.size() + definitions.modules.size();
  bool is_valid = true;
  for (const Module& module : definitions.modules) {
    is_valid &= has_names({module.type, module.attribute}) &&
                std::max(module.parent, module.wraps) < modules;
    process_.modules.push_back(is_valid ? module : Module());
  }
  for (const Context& context : definitions.contexts) {
    is_valid &= context.caller < process_.contexts.size() && context.module < modules &&
                has_names({context.method});
    process_.contexts.push_back(is_valid ? context : Context());
  }
  return is_valid;
}

bool Restater::apply(Description& description, bool /*is_admitted*/) {
  Process& stated = description.process;
  const auto is_open = [this](const OpenThread& thread) {
    return is_placed(thread) && std::all_of(thread.calls.begin(), thread.calls.end(),
                                            [this](NameIndex name) { return has_names({name}); });
  };
  if (stated.level > Level::kShapes || stated.state > State::kWriteError ||
      !std::all_of(stated.open_threads.begin(), stated.open_threads.end(), is_open)) {
    return false;
  }
  lost_ = std::exchange(stated.lost, {});
  notices_ = std::exchange(stated.notices, {});
  stated.file = std::move(process_.file);
  stated.unix_offset_ns = process_.unix_offset_ns;
  stated.wall_ns = process_.wall_ns;
  stated.names = std::move(process_.names);
  stated.modules = std::move(process_.modules);
  stated.contexts = std::move(process_.contexts);
  process_ = std::move(stated);
  if (!std::exchange(has_begun_, true)) observer_.begin_process(process_);
  return true;
}

bool Restater::apply(Signature& signature, bool /*is_admitted*/) {
  const auto is_whole = [](const Argument& argument) {
    return argument.kind == Argument::Kind::kTensor ? argument.tensors.size() == 1
                                                    : argument.kind <= Argument::Kind::kTensorList;
  };
  if (!std::all_of(signature.arguments.begin(), signature.arguments.end(), is_whole)) return false;
  signatures_[signature.serial % kSignatureSlots] = std::move(signature);
  return true;
}

bool Restater::apply(SignedSpan& signed_span, bool is_admitted) {
  auto& [span, serial] = signed_span;
  const bool is_known = span.kind == SpanKind::kModule
                            ? span.id < process_.modules.size() && span.context != kOutside
                            : span.kind == SpanKind::kPhase || has_names({span.id});
  if (!is_known || span.kind > SpanKind::kRuntime || !is_placed(span) || !runs_forward(span) ||
      !has_names({span.outermost, span.source}) || !is_modest(span.self_ns) || span.flops < 0) {
    return false;
  }
  const Signature& signature = signatures_[serial % kSignatureSlots];
  if (serial != 0 && signature.serial == serial) span.signature = &signature;
  if (is_admitted) observer_.on_span(span);
  return true;
}

bool Restater::apply(Slice& slice, bool is_admitted) {
  if (!is_placed(slice) || !runs_forward(slice)) return false;
  is_reordered_ |= slice.end_ns < stepped_until_ns_;
  if (is_admitted) observer_.on_slice(slice);
  return true;
}

bool Restater::apply(Step& step, bool is_admitted) {
  if (step.level > Level::kShapes || !runs_forward(step) || !is_modest(step.preempted_ns) ||
      process_.wall_ns > kFarthestTimeNs) {
    return false;
  }
  stepped_until_ns_ = step.end_ns;
  if (!is_admitted) return true;
  process_.wall_ns += step.end_ns - step.start_ns;
  observer_.on_step(step);
  return true;
}

bool Restater::apply(DeviceWork& work, bool is_admitted) {
  const Launch launch = work.launch.value_or(Launch());
  const Whereabouts& from = launch.from;
  if (work.kind > WorkKind::kMemset || !runs_forward(work) || !is_placed(from) ||
      work.bytes > kLongestSpanNs ||
      !has_names(
          {work.name, launch.name, from.innermost, from.outermost, from.source, from.with_flops})) {
    return false;
  }
  if (is_admitted) observer_.on_work(work);
  return true;
}

bool Restater::apply(MemoryChange& change, bool is_admitted) {
  if (change.context >= process_.contexts.size() || change.activity > Activity::kOther ||
      change.bytes < -kLongestSpanNs || change.bytes > kLongestSpanNs ||
      !is_modest(change.live_bytes)) {
    return false;
  }
  change.reported &= is_admitted;
  observer_.on_memory(change);
  return true;
}

bool Restater::apply(Compilation& compilation, bool is_admitted) {
  if (compilation.phases.empty()) return false;
  uint32_t deepest = 0;
  for (const CompilePhase& phase : compilation.phases) {
    if (phase.depth > deepest || !runs_forward(phase)) return false;
    deepest = phase.depth + 1;
  }
  if (is_admitted) observer_.on_compilation(compilation);
  return true;
}

bool Restater::apply(Inputs& inputs, bool is_admitted) {
  if (inputs.root == kOutside || inputs.root >= process_.contexts.size()) return false;
  if (is_admitted) observer_.on_inputs(inputs.root, inputs.shapes);
  return true;
}

void Restater::add(const Item& item, std::string_view json) {
  uint64_t step = 0;
  std::optional<Statement> statement = parse_statement(json, step, item.event.start_ns);
  const auto apply_it = [&](auto& held) { return apply(held, filter_.admits(step)); };
  const bool is_due = statement && (has_begun_ || std::holds_alternative<Definitions>(*statement) ||
                                    std::holds_alternative<Description>(*statement));
  if (!is_due || !std::visit(apply_it, *statement)) ++skipped_;
}

void Restater::finish() {
  if (!has_begun_) observer_.begin_process(process_);
  for (const auto& [counter, count] : lost_) process_.lost[counter] += count;
  process_.notices.insert(process_.notices.begin(), notices_.begin(), notices_.end());
  if (is_reordered_) {
    process_.notices.push_back(process_.file +
                               " was exported by opscope and has been reordered since, so the "
                               "figures of single steps are wrong. Export it again.");
  }
  if (skipped_ != 0) {
    process_.lost["skipped_events"] += skipped_;
    process_.notices.push_back(
        fmt::format("{} was exported by opscope and has been changed since: {} of its events no "
                    "longer make sense, and are skipped.",
                    process_.file, skipped_));
  }
  observer_.end_process(process_);
}

}  // namespace opscope::kineto
