#include "adapters/cupti/activities.h"

#include <algorithm>
#include <utility>

namespace opscope::cupti {
namespace {

constexpr uint32_t kMostCallbacks = 2048;
constexpr std::array kWorkKinds = {ActivityKind::kKernel, ActivityKind::kCopy,
                                   ActivityKind::kPeerCopy, ActivityKind::kMemset};
// analysis/device_waits.cpp tells which of these have blocked.
constexpr std::array kRecordedWords = {
    "Launch",   "Memcpy",     "Memset",       "Synchronize",  "Malloc",
    "MemAlloc", "HostAlloc",  "Free",         "MemCreate",    "MemMap",
    "MemUnmap", "MemRelease", "MemSetAccess", "HostRegister", "HostUnregister"};

}  // namespace

ApiCalls::ApiCalls(const CuptiLibrary& library, Domain domain)
    : kind(domain == Domain::kRuntime ? ActivityKind::kRuntimeCall : ActivityKind::kDriverCall),
      enable_call(domain == Domain::kRuntime ? library.enable_runtime_call
                                             : library.enable_driver_call) {
  for (uint32_t callback = 1; callback < kMostCallbacks; ++callback) {
    const char* text = nullptr;
    if (library.callback_name(domain, callback, &text) != kSuccess || text == nullptr) continue;
    std::string name = text;
    name.resize(std::min(name.size(), name.find('_')));  // "cudaLaunchKernel_ptsz_v7000"
    const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
    if (std::ranges::any_of(kRecordedWords, has)) {
      recorded[callback] = name;
    } else {
      others.push_back(callback);
    }
  }
}

const std::string* Activities::name_of(const ApiActivity& call) const {
  const auto& recorded = apis_.at(call.kind == apis_[0].kind ? 0 : 1).recorded;
  const auto found = recorded.find(call.callback);
  return found != recorded.end() ? &found->second : nullptr;
}

// In Kineto's order. Enabling a kind overrides what was set for its calls before.
void Activities::enable() {
  is_enabled_ = true;
  for (const ActivityKind kind : kWorkKinds) {
    const Result result = library_.enable(kind);
    if (kind != ActivityKind::kPeerCopy) library_.check(result, "record activity");
  }
  for (const ApiCalls& api : apis_) {
    library_.check(library_.enable(api.kind), "record calls");
    if (!chooses(api)) continue;
    for (const uint32_t callback : api.others) api.enable_call(callback, 0);
    for (const auto& entry : api.recorded) api.enable_call(entry.first, 1);
  }
}

void Activities::disable(bool keeps_graphs) {
  if (!std::exchange(is_enabled_, false)) return;
  for (const ActivityKind kind : kWorkKinds) library_.disable(kind);
  for (const ApiCalls& api : apis_) {
    if (chooses(api)) {
      for (const auto& entry : api.recorded) api.enable_call(entry.first, 0);
    }
    if (!keeps_graphs || !chooses(api)) library_.disable(api.kind);
  }
}

bool Activities::stop_choosing_calls() {
  if (!std::exchange(chooses_calls_, false)) return false;
  for (const ApiCalls& api : apis_) {
    library_.disable(api.kind);
    library_.check(library_.enable(api.kind), "record calls");
  }
  return true;
}

}  // namespace opscope::cupti
