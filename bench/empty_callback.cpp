// The floor: a RecordFunction callback that does nothing.
#include <ATen/record_function.h>

extern "C" [[gnu::visibility("default")]] uint64_t add_empty_callback() {
  return at::addGlobalCallback(at::RecordFunctionCallback(
      [](const at::RecordFunction&) { return std::unique_ptr<at::ObserverContext>(); },
      [](const at::RecordFunction&, at::ObserverContext*) {}));
}

extern "C" [[gnu::visibility("default")]] void remove_empty_callback(uint64_t handle) {
  at::removeCallback(handle);
}
