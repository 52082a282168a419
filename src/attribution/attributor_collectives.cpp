// The part of the Attributor that knows what DDP and FSDP communicate for.
#include "attribution/attributor.h"

namespace opscope::attribution {
namespace {

/// "blocks.2" in "FSDP::all_gather (blocks.2)" and in "FSDP::backward_prefetch for blocks.2".
std::string_view path_in_fsdp_scope(std::string_view name) {
  if (!name.starts_with("FSDP::")) return {};
  if (const size_t at = name.find(" for "); at != name.npos) {
    name.remove_prefix(at + 5);
  } else {
    name.remove_prefix(std::min(name.size() - 1, name.find('(')) + 1);
  }
  return name.substr(0, name.find_first_of(",)"));
}

/// How many modules lie above the one from which `module` has this path. Nothing if none does.
std::optional<size_t> depth_above_path(const Process& process, ModuleIndex module,
                                       std::string_view path) {
  for (; module != kNoModule && !path.empty(); module = process.modules[module].parent) {
    const size_t dot = path.rfind('.');
    if (process.names[process.modules[module].attribute] != path.substr(dot + 1))
      return std::nullopt;
    path = path.substr(0, dot == path.npos ? 0 : dot);
  }
  if (module == kNoModule) return std::nullopt;
  size_t depth = 0;
  for (; module != kNoModule && depth < process.modules.size(); ++depth)
    module = process.modules[module].parent;
  return depth;
}

}  // namespace

// FSDP gathers and reduces one module's parameters from the hooks of another.
ContextIndex Attributor::context_named_by(NameIndex scope) {
  if (const auto known = named_contexts_.find(scope); known != named_contexts_.end())
    return known->second;
  const std::string_view path = path_in_fsdp_scope(names_[scope]);
  // Those of FSDP's root have no path.
  const bool is_root = path.empty() && (names_[scope].starts_with("FSDP::post_backward") ||
                                        names_[scope] == "FSDP::pre_backward");
  if ((path.empty() && !is_root) || process_.is_imported) return kOutside;
  std::pair<size_t, ContextIndex> best = {SIZE_MAX, kOutside};
  for (ContextIndex context = 1; context < contexts_.all().size(); ++context) {
    const ModuleIndex module = contexts_.all()[context].module;
    if (is_root && !names_[process_.modules[module].type].starts_with("FSDP")) continue;
    if (const auto depth = depth_above_path(process_, module, path)) {
      best = std::min(best, {*depth, context});
    }
  }
  if (best.second != kOutside) named_contexts_[scope] = best.second;
  return best.second;
}

void Attributor::begin_scope(Thread& thread, const Event& event) {
  const ContextIndex context = context_named_by(event.id);
  if (context != kOutside) {
    charge(thread, event.start_ns);
    const Owner& outer = thread.owners.back();
    thread.owners.push_back(
        {EventKind::kScope, outer.direction, outer.activity, false, context, ++serial_});
  }
  push_call(thread, event, event.correlation).owner_serial = context != kOutside ? serial_ : 0;
}

ContextIndex Attributor::data_parallel_context() const {
  const std::span<const Context> all = contexts_.all();
  const auto found = std::ranges::find_if(all, [this](const Context& it) {
    return it.module != kNoModule &&
           names_[process_.modules[it.module].type] == "DistributedDataParallel";
  });
  return found != all.end() ? static_cast<ContextIndex>(found - all.begin()) : kOutside;
}

void Attributor::begin_collective(Thread& thread, const Event& event) {
  Event collective = with_context(thread, event);
  Event::Collective& own = collective.collective;
  if (data_parallel_step_ != step_ && data_parallel_ == kOutside)
    data_parallel_ = data_parallel_context();
  if (std::exchange(data_parallel_step_, step_) != step_) buckets_ = 0;
  // DDP waits in C++: at once for its buffers, and for its gradients when backward has no more
  // nodes.
  const bool is_backward = collective.activity == Activity::kBackward;
  if (data_parallel_ != kOutside && is_backward && !own.is_synchronous &&
      event.signature->collective->kind == "all_reduce") {
    own.bucket_plus_one = ++buckets_;
    collective.context = data_parallel_;
  } else if (data_parallel_ != kOutside && !is_backward && collective.context == data_parallel_) {
    own.is_synchronous = true;
  }
  collectives_.begin(collective, reporting_, *out_);
}

void Attributor::end_collective(const Event& event) {
  std::optional<int64_t> idle_since_ns;
  const auto issuer = threads_.find(collectives_.thread_of(event.correlation).value_or(0));
  if (issuer != threads_.end() && issuer->second.owners.back().kind != EventKind::kNode) {
    idle_since_ns = issuer->second.node_end_ns;
  }
  collectives_.end(event, idle_since_ns, *out_);
}

}  // namespace opscope::attribution
