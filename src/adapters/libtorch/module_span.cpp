// Module spans of the public C++ API.
#include <torch/nn/module.h>

#include <mutex>
#include <typeinfo>
#include <unordered_map>
#include <utility>
#include <vector>

#include "adapters/cupti/adapter.h"
#include "opscope/opscope.h"
#include "record/events.h"
#include "record/recorder.h"

namespace opscope {
namespace {

using record::ModuleId;
using record::Recorder;
using torch::nn::Module;

/// What is known of the module at an address, which may since have been used again.
struct ModuleInfo {
  record::ModuleDefinition definition;
  uint64_t epoch = 0;
  bool has_parameters = false;
  const std::type_info* type = nullptr;
  std::weak_ptr<const Module> owner;  // Empty for a module that no shared_ptr owns.

  [[nodiscard]] bool describes(const Module& module) const {
    const std::weak_ptr<const Module> current = module.weak_from_this();
    return epoch == Recorder::epoch() && type == &typeid(module) && !owner.owner_before(current) &&
           !current.owner_before(owner);
  }
};

/// "Linear" for torch::nn::LinearImpl.
std::string_view short_type_name(std::string_view name) {
  const size_t qualifier = name.substr(0, name.find('<')).rfind("::");
  if (qualifier != std::string_view::npos) name.remove_prefix(qualifier + 2);
  if (name.ends_with("Impl")) name.remove_suffix(4);
  return name;
}

/// A call of a module that has not returned.
struct ActiveCall {
  const Module* module;
  size_t unknown_callees = 0;
};

class NativeModuleRegistry {
 public:
  static NativeModuleRegistry& get() {
    static auto* const registry = new NativeModuleRegistry;
    return *registry;
  }

  /// Walks the caller's tree for an unknown module, at most once in each call: one that makes many
  /// modules on the fly would be quadratic. What else it registers is named as it returns.
  ModuleInfo find(const Module& module, ActiveCall* caller) {
    const auto lock = lock_in_epoch();
    if (!infos_[&module].describes(module)) {
      if (caller != nullptr && caller->unknown_callees++ == 0) {
        walk(*caller->module, ModuleId::kNone, {});
      }
      walk(module, ModuleId::kNone, {});
    }
    return infos_[&module];
  }

  void walk_again(const Module& module) {
    const auto lock = lock_in_epoch();
    walk(module, ModuleId::kNone, {});
  }

 private:
  std::unique_lock<std::mutex> lock_in_epoch() {
    std::unique_lock lock(mutex_);
    if (epoch_ != Recorder::epoch()) infos_.clear();
    epoch_ = Recorder::epoch();
    return lock;
  }

  void walk(const Module& module, ModuleId parent, std::string_view attribute) {
    Recorder& recorder = Recorder::get();
    ModuleInfo& info = infos_[&module];
    const record::ModuleDefinition before = info.definition;
    if (!info.describes(module)) {
      info = {{recorder.new_module(), recorder.intern(short_type_name(module.name()))},
              epoch_,
              !module.parameters().empty(),
              &typeid(module),
              module.weak_from_this()};
    }
    if (info.definition.parent == ModuleId::kNone && parent != ModuleId::kNone) {
      info.definition.parent = parent;
      info.definition.attribute = recorder.intern(attribute);
    }
    if (info.definition != before) recorder.define_module(info.definition);
    for (const auto& child : module.named_children()) {
      walk(*child.value(), info.definition.id, child.key());
    }
  }

  std::mutex mutex_;
  uint64_t epoch_ = 0;
  std::unordered_map<const Module*, ModuleInfo> infos_;
};

thread_local std::vector<ActiveCall> t_active_calls;
thread_local record::RootCall t_root_call;

// Each thread keeps its own copy, so that the steady state takes no lock.
const ModuleInfo& info_of(const Module& module, ActiveCall* caller) {
  thread_local std::unordered_map<const Module*, ModuleInfo> t_infos;
  ModuleInfo& info = t_infos[&module];
  if (!info.describes(module)) info = NativeModuleRegistry::get().find(module, caller);
  return info;
}

void begin_root_call(const Module& module) {
  cupti::enable_if_cuda_is_initialized();
  const ModuleInfo& info = info_of(module, nullptr);
  const uint8_t mode = module.is_training() ? format::kInTrainingMode : 0;
  t_root_call = record::begin_root_call(
      {info.definition.id, {}, mode},
      info.has_parameters ? record::ModuleRole::kModel : record::ModuleRole::kWithoutParameters,
      true);
  // No probe sees this program's backward passes.
  if (t_root_call.call_class.flags == (format::kInTrainingMode | format::kWithGradients)) {
    Recorder::get().note_training();
  }
}

}  // namespace

ModuleSpan::ModuleSpan(const Module& module)
    : module_(&module), caller_(t_active_calls.empty() ? nullptr : t_active_calls.back().module) {
  if (caller_ == module_) return;  // opscope::call on a module that opens its own span is one call.
  if (Recorder::is_active() && caller_ == nullptr && !record::is_in_backward_pass()) {
    const record::ShortTimer timer(record::Clock::get().kind, true);
    begin_root_call(module);
    record::add_timing(format::Cost::kRootCall, timer);
    record::begin_forward(this);
  }
  if (Recorder::is_active() && record::wants_modules()) {
    const record::ShortTimer timer = record::time_module();
    ActiveCall* caller = caller_ != nullptr ? &t_active_calls.back() : nullptr;
    record::begin_module(this, info_of(module, caller).definition.id, timer);
  }
  t_active_calls.push_back({module_});
}

ModuleSpan::~ModuleSpan() {
  if (caller_ == module_ || t_active_calls.empty()) return;
  const ActiveCall call = t_active_calls.back();
  t_active_calls.pop_back();
  if (!Recorder::is_active()) return;
  record::end_span(this);
  if (call.unknown_callees > 1) NativeModuleRegistry::get().walk_again(*module_);
  if (caller_ == nullptr && !record::is_in_backward_pass())
    record::end_root_call(std::exchange(t_root_call, {}));
}

}  // namespace opscope
