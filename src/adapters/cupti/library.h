// Loads CUPTI at run time, and asks the process what state CUDA and torch's own profiler are in.
#pragma once

#include <span>
#include <string>

#include "adapters/cupti/abi.h"

namespace opscope::cupti {

struct CuptiLibrary {
  uint32_t version = 0;
  Result (*subscribe)(void** subscriber, Callback callback, void* user) = nullptr;
  Result (*unsubscribe)(void* subscriber) = nullptr;
  Result (*enable_domain)(uint32_t on, void* subscriber, Domain domain) = nullptr;
  Result (*enable_callback)(uint32_t on, void* subscriber, Domain domain,
                            uint32_t callback) = nullptr;
  Result (*graph_node_id)(void* node, uint64_t* id) = nullptr;
  Result (*callback_name)(Domain domain, uint32_t callback, const char** name) = nullptr;
  Result (*register_buffers)(RequestBuffer request, CompleteBuffer complete) = nullptr;
  Result (*enable)(ActivityKind kind) = nullptr;
  Result (*disable)(ActivityKind kind) = nullptr;
  Result (*flush)(uint32_t flags) = nullptr;
  Result (*next_record)(uint8_t* buffer, size_t used, void** record) = nullptr;
  Result (*dropped_records)(void* context, uint32_t stream, size_t* dropped) = nullptr;
  Result (*timestamp)(uint64_t* now) = nullptr;
  Result (*thread_id_type)(uint32_t* type) = nullptr;
  Result (*set_thread_id_type)(uint32_t type) = nullptr;
  Result (*result_text)(Result result, const char** text) = nullptr;
  Result (*finalize)() = nullptr;
  // Null in the first releases of CUDA 12.
  Result (*enable_runtime_call)(uint32_t callback, uint8_t on) = nullptr;
  Result (*enable_driver_call)(uint32_t callback, uint8_t on) = nullptr;

  /// Takes the one that OPSCOPE_CUPTI names, or else the one that torch has loaded, or else the
  /// first of `candidates` that loads. Throws std::runtime_error with the cause and the remedy.
  static CuptiLibrary load(std::span<const std::string> candidates);

  /// Throws std::runtime_error unless `result` is success.
  void check(Result result, const char* action) const;
};

// None of these initialises CUDA.
bool is_cuda_initialized();
/// Makes a driver call that changes nothing, so that a subscriber's callback runs.
void call_driver();
/// Once torch.profiler has run, Kineto may hold CUPTI's one subscription for good.
bool has_kineto_run();

}  // namespace opscope::cupti
