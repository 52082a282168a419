// A stand-in for CUPTI and the driver, built on CUPTI's real headers. It pretends to run work on
// one stream, and hands the records over late and shuffled, on a clock that is
// neither the recorder's nor as fast. Where CUPTI's documentation promises nothing, it does the
// worst. The test drives it through the `fake_` functions.
#include <cupti_activity.h>
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <map>
#include <mutex>
#include <random>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace {

struct Slot {
  union {
    CUpti_ActivityAPI call;
    CUpti_ActivityKernel9 kernel;
    CUpti_ActivityMemcpy5 copy;
    CUpti_ActivityMemset4 fill;
  };
  uint64_t complete_at;
};

struct Buffer {
  Slot* slots;
  size_t room;
  size_t used;
};

struct GraphNode {
  uint64_t id;
  std::string name;
  int64_t ns;
};

struct Graph {
  std::vector<GraphNode> nodes;
  bool was_traced_in_capture = false;
  bool is_silent = false;
};

struct State {
  std::recursive_mutex mutex;
  std::map<std::string, int64_t> values = {{"version", 130101}};  // Settings and counters.
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  CUpti_CallbackFunc callback = nullptr;
  void* user = nullptr;
  std::set<int> kinds;
  std::set<std::pair<int, uint32_t>> disabled_calls;
  std::vector<Buffer> buffers;
  std::set<std::string> names;
  std::set<uint32_t> resource_callbacks;
  std::vector<Graph> graphs;  // The last is being captured, if any is.
  uint64_t last_node = 0;
  uint32_t correlation = 0;
  uint64_t busy_until = 0;
  std::mt19937 random{0};
};

State& state = *new State;

#define LOCKED const std::lock_guard lock(state.mutex)

// Runs a thousandth fast.
constexpr double kRate = 1.001;

uint64_t now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);  // Directly, so that the virtual clock knows its caller.
  const int64_t ns = time.tv_sec * 1'000'000'000 + time.tv_nsec;
  return 1'700'000'000'000'000'000U + static_cast<uint64_t>(static_cast<double>(ns) * kRate);
}

Slot* add_record(CUpti_ActivityKind kind, uint64_t complete_at) {
  if (state.buffers.empty() || state.buffers.back().used == state.buffers.back().room) {
    uint8_t* data = nullptr;
    size_t bytes = 0;
    size_t most = 0;
    state.request(&data, &bytes, &most);
    state.buffers.push_back(
        {reinterpret_cast<Slot*>(data), std::min<size_t>(bytes / sizeof(Slot), 50), 0});
  }
  Slot* slot = &state.buffers.back().slots[state.buffers.back().used++];
  std::memset(slot, 0, sizeof *slot);
  slot->call.kind = kind;
  slot->complete_at = complete_at;
  return slot;
}

#define NAMED(DOMAIN, call) \
  { {CUPTI_ACTIVITY_KIND_##DOMAIN, CUPTI_##DOMAIN##_TRACE_CBID_##call}, #call }
const std::map<std::pair<int, uint32_t>, const char*> kCallNames = {
    NAMED(RUNTIME, cudaLaunchKernel_v7000), NAMED(RUNTIME, cudaGraphLaunch_v10000),
    NAMED(RUNTIME, cudaMemcpyAsync_v3020),  NAMED(RUNTIME, cudaMemsetAsync_v3020),
    NAMED(RUNTIME, cudaGetDevice_v3020),    NAMED(RUNTIME, cudaStreamSynchronize_v3020),
    NAMED(RUNTIME, cudaMalloc_v3020),       NAMED(RUNTIME, cudaHostAlloc_v3020),
    NAMED(DRIVER, cuLaunchKernel),          NAMED(DRIVER, cuMemMap)};

bool records_call(std::pair<int, uint32_t> call) {
  return state.kinds.contains(call.first) && !state.disabled_calls.contains(call) &&
         (state.values["cannot_choose_calls"] == 0 || state.disabled_calls.empty());
}

void wait_until(uint64_t time) {
  while (now() < time) std::this_thread::sleep_for(std::chrono::microseconds(50));
}

void add_call(CUpti_ActivityKind kind, uint32_t callback, uint64_t start) {
  ++state.correlation;
  if (!records_call({kind, callback})) return;
  ++state.values["call_records"];
  CUpti_ActivityAPI& call = add_record(kind, 0)->call;
  call.cbid = callback;
  call.start = start;
  call.end = now();
  call.threadId = state.values["thread_ids"] == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM
                      ? static_cast<uint32_t>(gettid())
                      : static_cast<uint32_t>(pthread_self());
  call.correlationId = state.correlation;
}

template <class Record>
Record* add_work(CUpti_ActivityKind kind, Record Slot::*member, int64_t ns) {
  const uint64_t start = std::max(state.busy_until, now() + 5000);
  state.busy_until = start + static_cast<uint64_t>(static_cast<double>(ns) * kRate);
  if (!state.kinds.contains(kind)) return nullptr;
  if (state.values["drop"] > 0) {
    --state.values["drop"];
    ++state.values["dropped"];
    return nullptr;
  }
  Record* record = &(add_record(kind, state.busy_until)->*member);
  record->start = start;
  record->end = state.busy_until;
  record->deviceId = static_cast<uint32_t>(state.values["device"]);
  record->streamId = 7;
  record->correlationId = state.correlation;
  return record;
}

void add_kernel(const std::string& name, int64_t ns, uint64_t graph_node) {
  ++state.values["kernels " + name];
  state.values["kernel_ns"] += ns;
  auto* kernel = add_work(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, &Slot::kernel, ns);
  if (kernel == nullptr) return;
  kernel->name = state.names.insert(name).first->c_str();
  kernel->graphNodeId = graph_node;
  // As the release notes of CUDA 13.1 update 1 say.
  if (graph_node != 0 && state.values["version"] < 130101 && state.values["subscriptions"] > 1) {
    --kernel->correlationId;
  }
}

// A node's handle is the address of its id.
void report_node(CUpti_CallbackIdResource callback, uint64_t node, uint64_t original = 0) {
  if (state.callback == nullptr || !state.resource_callbacks.contains(callback)) return;
  CUpti_GraphData graph{};
  graph.node = reinterpret_cast<CUgraphNode>(&node);
  graph.originalNode = original != 0 ? reinterpret_cast<CUgraphNode>(&original) : nullptr;
  CUpti_ResourceData data{};
  data.resourceDescriptor = &graph;
  state.callback(state.user, CUPTI_CB_DOMAIN_RESOURCE, callback, &data);
}

CUptiResult failure_of(const char* function) {
  return static_cast<CUptiResult>(state.values[function]);
}

template <class Set, class Item>
CUptiResult put(Set& set, Item item, bool on) {
  LOCKED;
  on ? static_cast<void>(set.insert(item)) : static_cast<void>(set.erase(item));
  return CUPTI_SUCCESS;
}

}  // namespace

extern "C" {

void fake_set(const char* name, int64_t value) {
  LOCKED;
  state.values[name] = value;
}

int64_t fake_get(const char* name) {
  LOCKED;
  const auto is_work = [](int kind) {
    return kind != CUPTI_ACTIVITY_KIND_RUNTIME && kind != CUPTI_ACTIVITY_KIND_DRIVER;
  };
  state.values["enabled"] =
      std::ranges::count_if(state.kinds, is_work) +
      std::ranges::count_if(kCallNames, [](const auto& it) { return records_call(it.first); });
  state.values["kinds"] = static_cast<int64_t>(state.kinds.size());
  state.values["buffers"] = static_cast<int64_t>(state.buffers.size());
  state.values["subscribed"] = state.callback != nullptr ? 1 : 0;
  return state.values[name];
}

/// Triton launches through the driver.
void fake_launch(const char* name, int64_t ns, bool by_driver) {
  LOCKED;
  add_call(CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020, now());
  if (by_driver) {
    add_call(CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, now());
  } else {
    add_call(CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000, now());
  }
  if (state.values["capturing"] == 0) return add_kernel(name, ns, 0);
  state.graphs.back().nodes.push_back({++state.last_node, name, ns});
  report_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, state.last_node);
}

void fake_begin_capture() {
  LOCKED;
  state.graphs.emplace_back().was_traced_in_capture =
      state.kinds.contains(CUPTI_ACTIVITY_KIND_RUNTIME);
  state.values["capturing"] = 1;
}

/// Instantiates the graph, which gives each node a new id, and returns its number.
int fake_end_capture() {
  LOCKED;
  state.values["capturing"] = 0;
  for (GraphNode& node : state.graphs.back().nodes) {
    const uint64_t original = std::exchange(node.id, ++state.last_node);
    report_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, node.id);
    report_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, node.id, original);
  }
  return static_cast<int>(state.graphs.size() - 1);
}

void fake_replay(int graph) {
  LOCKED;
  add_call(CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_RUNTIME_TRACE_CBID_cudaGraphLaunch_v10000, now());
  if (state.graphs.at(graph).is_silent) return;
  for (const GraphNode& node : state.graphs.at(graph).nodes)
    add_kernel(node.name, node.ns, node.id);
}

/// Returns when the stream's earlier work and the copy have ended.
void fake_copy_to_pageable(int64_t ns) {
  LOCKED;
  const uint64_t start = now();
  auto* copy = add_work(CUPTI_ACTIVITY_KIND_MEMCPY, &Slot::copy, ns);
  if (copy != nullptr) {
    copy->correlationId = state.correlation + 1;
    copy->copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
    copy->srcKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
    copy->dstKind = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
  }
  wait_until(state.busy_until);
  add_call(CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyAsync_v3020, start);
}

/// As torch's allocators do: for the device, for pinned memory, and for an expandable segment.
void fake_allocate() {
  LOCKED;
  add_call(CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_RUNTIME_TRACE_CBID_cudaMalloc_v3020, now());
  add_call(CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_RUNTIME_TRACE_CBID_cudaHostAlloc_v3020, now());
  add_call(CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_DRIVER_TRACE_CBID_cuMemMap, now());
}

void fake_copy_and_memset(int64_t ns, uint64_t bytes) {
  LOCKED;
  add_call(CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyAsync_v3020, now());
  if (auto* copy = add_work(CUPTI_ACTIVITY_KIND_MEMCPY, &Slot::copy, ns)) {
    copy->bytes = bytes;
    copy->copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
    copy->srcKind = CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
    copy->dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  }
  add_call(CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_RUNTIME_TRACE_CBID_cudaMemsetAsync_v3020, now());
  if (auto* fill = add_work(CUPTI_ACTIVITY_KIND_MEMSET, &Slot::fill, ns)) {
    fill->bytes = bytes;
    fill->memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  }
}

void fake_synchronize() {
  const uint64_t start = now();
  wait_until(state.busy_until);
  LOCKED;
  add_call(CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_RUNTIME_TRACE_CBID_cudaStreamSynchronize_v3020,
           start);
}

CUresult cuCtxGetCurrent(CUcontext* /*context*/) {
  LOCKED;
  CUpti_CallbackData data{};
  for (const auto site : {CUPTI_API_ENTER, CUPTI_API_EXIT}) {
    data.callbackSite = site;
    state.values["in_exit"] = site == CUPTI_API_EXIT ? 1 : 0;
    if (state.callback != nullptr && state.values["driver_callbacks"] != 0) {
      state.callback(state.user, CUPTI_CB_DOMAIN_DRIVER_API,
                     CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent, &data);
    }
  }
  state.values["in_exit"] = 0;
  return CUDA_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t* version) {
  *version = static_cast<uint32_t>(fake_get("version"));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc callback,
                           void* user) {
  LOCKED;
  if (state.callback != nullptr) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  if (failure_of("cuptiSubscribe") != CUPTI_SUCCESS) return failure_of("cuptiSubscribe");
  ++state.values["subscriptions"];
  if (auto* advance =
          reinterpret_cast<void (*)(int64_t, bool)>(dlsym(RTLD_DEFAULT, "virtual_clock_advance"))) {
    advance(state.values["attach_ns"], false);
  }
  state.callback = callback;
  state.user = user;
  *subscriber = reinterpret_cast<CUpti_SubscriberHandle>(&state);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*subscriber*/) {
  LOCKED;
  state.callback = nullptr;
  state.resource_callbacks.clear();
  state.values["driver_callbacks"] = 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t on, CUpti_SubscriberHandle /*subscriber*/,
                              CUpti_CallbackDomain domain) {
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) fake_set("driver_callbacks", on);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle /*subscriber*/,
                                CUpti_CallbackDomain domain, CUpti_CallbackId callback) {
  if (domain != CUPTI_CB_DOMAIN_RESOURCE) return CUPTI_ERROR_INVALID_PARAMETER;
  return put(state.resource_callbacks, callback, on != 0);
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t* id) {
  if (node == nullptr) return CUPTI_ERROR_INVALID_PARAMETER;
  *id = *reinterpret_cast<const uint64_t*>(node);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize() {
  LOCKED;
  ++state.values[state.values["in_exit"] != 0 ? "finalized" : "finalized_unsafely"];
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t callback,
                                 const char** name) {
  const bool is_runtime = domain == CUPTI_CB_DOMAIN_RUNTIME_API;
  const auto found = kCallNames.find(
      {is_runtime ? CUPTI_ACTIVITY_KIND_RUNTIME : CUPTI_ACTIVITY_KIND_DRIVER, callback});
  *name = found != kCallNames.end() ? found->second : nullptr;
  return *name != nullptr ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  LOCKED;
  state.request = request;
  state.complete = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  LOCKED;
  const CUptiResult failure = failure_of("cuptiActivityEnable");
  if (failure != CUPTI_SUCCESS) return failure;
  std::erase_if(state.disabled_calls, [kind](const auto& call) { return call.first == kind; });
  return put(state.kinds, kind, true);
}

// It forgets work that has not ended. As torch.profiler's source says of the kinds of calls, it
// silences the graphs that were captured under them.
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  LOCKED;
  for (Buffer& buffer : state.buffers) {
    const auto is_lost = [kind](const Slot& it) {
      return it.call.kind == kind && it.complete_at > now();
    };
    buffer.used = std::remove_if(buffer.slots, buffer.slots + buffer.used, is_lost) - buffer.slots;
  }
  if (kind == CUPTI_ACTIVITY_KIND_RUNTIME || kind == CUPTI_ACTIVITY_KIND_DRIVER) {
    for (Graph& graph : state.graphs) graph.is_silent |= graph.was_traced_in_capture;
  }
  return put(state.kinds, kind, false);
}

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId callback, uint8_t on) {
  return put(state.disabled_calls, std::pair<int, uint32_t>(CUPTI_ACTIVITY_KIND_RUNTIME, callback),
             on == 0);
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId callback, uint8_t on) {
  return put(state.disabled_calls, std::pair<int, uint32_t>(CUPTI_ACTIVITY_KIND_DRIVER, callback),
             on == 0);
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  LOCKED;
  if (failure_of("cuptiActivityFlushAll") != CUPTI_SUCCESS)
    return failure_of("cuptiActivityFlushAll");
  const auto is_running = [](const Slot& slot) { return slot.complete_at > now(); };
  const auto due =
      std::stable_partition(state.buffers.begin(), state.buffers.end(), [&](const Buffer& it) {
        return flag == 0 && std::any_of(it.slots, it.slots + it.used, is_running);
      });
  std::shuffle(due, state.buffers.end(), state.random);
  std::for_each(due, state.buffers.end(), [&](const Buffer& buffer) {
    std::shuffle(buffer.slots, buffer.slots + buffer.used, state.random);
    for (Slot* slot = buffer.slots; slot != buffer.slots + buffer.used; ++slot) {
      if (is_running(*slot)) slot->kernel.end = 0;  // Every kind of work has its end here.
    }
    state.complete(nullptr, 0, reinterpret_cast<uint8_t*>(buffer.slots), 0,
                   buffer.used * sizeof(Slot));
  });
  state.buffers.erase(due, state.buffers.end());
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, CUpti_Activity** record) {
  uint8_t* next = *record == nullptr ? buffer : reinterpret_cast<uint8_t*>(*record) + sizeof(Slot);
  if (next >= buffer + used) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, uint32_t /*stream*/,
                                              size_t* dropped) {
  LOCKED;
  *dropped = static_cast<size_t>(std::exchange(state.values["dropped"], 0));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* timestamp) {
  *timestamp = now();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetThreadIdType(CUpti_ActivityThreadIdType* type) {
  *type = static_cast<CUpti_ActivityThreadIdType>(fake_get("thread_ids"));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
  fake_set("thread_ids", type);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult /*result*/, const char** text) {
  *text = "planted";
  return CUPTI_SUCCESS;
}

}  // extern "C"
