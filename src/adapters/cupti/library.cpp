#include "adapters/cupti/library.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace opscope::cupti {
namespace {

/// From a library that is loaded already, or null.
template <class Function>
Function* loaded_symbol(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return nullptr;
  void* symbol = dlsym(handle, name);
  dlclose(handle);
  return reinterpret_cast<Function*>(symbol);
}

std::vector<std::string> paths_to_try(std::span<const std::string> candidates) {
  const char* chosen = std::getenv("OPSCOPE_CUPTI");  // NOLINT(concurrency-mt-unsafe)
  if (chosen != nullptr && *chosen != 0) return {chosen};
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t /*size*/, void* found) {
        if (std::string_view(library->dlpi_name).find("/libcupti") != std::string_view::npos) {
          static_cast<std::vector<std::string>*>(found)->emplace_back(library->dlpi_name);
        }
        return 0;
      },
      &paths);
  paths.insert(paths.end(), candidates.begin(), candidates.end());
  return paths;
}

}  // namespace

CuptiLibrary CuptiLibrary::load(std::span<const std::string> candidates) {
  void* handle = nullptr;
  std::string failure = "it is not loaded";
  for (const std::string& path : paths_to_try(candidates)) {
    handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (handle != nullptr) break;
    failure = dlerror();  // NOLINT(concurrency-mt-unsafe)
  }
  if (handle == nullptr) {
    throw std::runtime_error("CUPTI was not found (" + failure +
                             "). Install NVIDIA's nvidia-cuda-cupti package for your CUDA version, "
                             "or set OPSCOPE_CUPTI to the library's path");
  }
  const auto find = [handle]<class Function>(Function*& function, const char* name,
                                             bool needed = true) {
    function = reinterpret_cast<Function*>(dlsym(handle, name));
    if (function == nullptr && needed)
      throw std::runtime_error(std::string("this CUPTI has no ") + name);
  };
  CuptiLibrary library;
  Result (*get_version)(uint32_t*) = nullptr;
  find(get_version, "cuptiGetVersion");
  get_version(&library.version);
  if (library.version < kOldestVersion || library.version >= kFirstUnknownVersion) {
    throw std::runtime_error("CUPTI's version is " + std::to_string(library.version) +
                             ", and this opscope knows the records of CUDA 12 and 13 only");
  }
  find(library.subscribe, "cuptiSubscribe");
  find(library.unsubscribe, "cuptiUnsubscribe");
  find(library.enable_domain, "cuptiEnableDomain");
  find(library.enable_callback, "cuptiEnableCallback", false);
  find(library.graph_node_id, "cuptiGetGraphNodeId", false);
  find(library.callback_name, "cuptiGetCallbackName");
  find(library.register_buffers, "cuptiActivityRegisterCallbacks");
  find(library.enable, "cuptiActivityEnable");
  find(library.disable, "cuptiActivityDisable");
  find(library.flush, "cuptiActivityFlushAll");
  find(library.next_record, "cuptiActivityGetNextRecord");
  find(library.dropped_records, "cuptiActivityGetNumDroppedRecords");
  find(library.timestamp, "cuptiGetTimestamp");
  find(library.thread_id_type, "cuptiGetThreadIdType");
  find(library.set_thread_id_type, "cuptiSetThreadIdType");
  find(library.result_text, "cuptiGetResultString");
  find(library.finalize, "cuptiFinalize");
  find(library.enable_runtime_call, "cuptiActivityEnableRuntimeApi", false);
  find(library.enable_driver_call, "cuptiActivityEnableDriverApi", false);
  return library;
}

void CuptiLibrary::check(Result result, const char* action) const {
  if (result == kSuccess) return;
  const char* text = nullptr;
  result_text(result, &text);
  throw std::runtime_error(std::string("CUPTI could not ") + action + " (error " +
                           std::to_string(result) + ", " + (text != nullptr ? text : "unknown") +
                           ")");
}

bool is_cuda_initialized() {
  int count = 0;
  auto* count_devices = loaded_symbol<int(int*)>("libcuda.so.1", "cuDeviceGetCount");
  return count_devices != nullptr && count_devices(&count) == 0 && count > 0;
}

void call_driver() {
  void* context = nullptr;
  if (auto* current = loaded_symbol<int(void**)>("libcuda.so.1", "cuCtxGetCurrent"))
    current(&context);
}

bool has_kineto_run() {
  // libkineto::api(). Its object starts with a reference, then the profiler that the first run
  // makes.
  auto* api = loaded_symbol<void* const*()>("libtorch_cpu.so", "_ZN9libkineto3apiEv");
  return api != nullptr && api()[1] != nullptr;
}

}  // namespace opscope::cupti
