// The floor: a RecordFunction callback that does nothing.
#include <ATen/record_function.h>

extern "C" [[gnu::visibility("default")]] uint64_t add_empty_callback(bool operators, bool inputs) {
  at::RecordFunctionCallback callback(
      [](const at::RecordFunction&) { return std::unique_ptr<at::ObserverContext>(); },
      [](const at::RecordFunction&, at::ObserverContext*) {});
  if (!operators)
    callback.scopes({at::RecordScope::BACKWARD_FUNCTION, at::RecordScope::USER_SCOPE});
  return at::addGlobalCallback(callback.needsInputs(inputs));
}

extern "C" [[gnu::visibility("default")]] void remove_empty_callback(uint64_t handle) {
  at::removeCallback(handle);
}
