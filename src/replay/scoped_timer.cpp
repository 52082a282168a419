#include "replay/scoped_timer.h"

#include <c10/core/impl/VirtualGuardImpl.h>

namespace opscope::replay {
namespace {

template <class Flag = c10::EventFlag>
constexpr Flag with_timing() {
  if constexpr (requires { Flag::TIMING; }) {
    return Flag::TIMING;
  } else {
    return Flag::BACKEND_DEFAULT;  // Its name in torch 2.10.
  }
}

}  // namespace

ScopedTimer::ScopedTimer(const TraceSettings& settings, const char* what, const Tensors& tensors)
    : settings_(settings), what_(what) {
  if (!settings.callbacks.print) return;
  for (const at::Tensor& tensor : tensors) {
    if (!tensor.defined() || !(tensor.is_cuda() || tensor.is_xpu())) continue;
    stream_ = c10::impl::VirtualGuardImpl(tensor.device().type()).getStream(tensor.device());
    start_event_.emplace(tensor.device().type(), with_timing()).record(*stream_);
    break;
  }
  start_ = std::chrono::steady_clock::now();
}

ScopedTimer::~ScopedTimer() {
  if (!settings_.callbacks.print) return;
  double ms =
      std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start_).count();
  const char* remark = "";
  try {
    if (stream_ && start_event_) {
      c10::Event end(stream_->device_type(), with_timing());
      end.record(*stream_);
      end.synchronize();
      ms = start_event_->elapsedTime(end);
    }
  } catch (const c10::Error&) {
    remark = " (on the CPU, as the device has failed)";
  }
  settings_.callbacks.print(graph::time_line(settings_.name + " " + what_, ms) + remark);
}

}  // namespace opscope::replay
