// Reports the CPU's tensor memory by wrapping torch's allocator. The profiler's own
// slot in torch would lock torch.profiler out, and sees one thread only.
#pragma once

#include <ATen/core/TensorBase.h>
#include <c10/core/CPUAllocator.h>

#include <atomic>

#include "record/engine.h"

namespace opscope::torch_adapter {

/// Never destroyed: storages keep its address, and its deleter, after the recording.
class ProfilingAllocator final : public c10::Allocator {
 public:
  static ProfilingAllocator& get() {
    static auto* const allocator = new ProfilingAllocator;
    return *allocator;
  }

  /// Null stops the reports.
  void report_to(const record::EngineEvents* events) {
    events_ = events;
    c10::Allocator* const from = events != nullptr ? inner_ : this;
    if (c10::GetCPUAllocator() == from) c10::SetCPUAllocator(events != nullptr ? this : inner_);
  }

  c10::DataPtr allocate(size_t bytes) override {
    // Through get(), which orders this after the construction: torch hands the address on bare.
    c10::DataPtr block = get().inner_->allocate(bytes);
    track(block, bytes, false);
    return block;
  }

  /// Memory that torch did not allocate, such as NumPy's or a mapped file's, is left out.
  void track_existing(c10::TensorImpl& tensor) {
    const c10::Storage& storage = tensor.unsafe_storage();
    if (!storage || storage.device_type() != c10::kCPU) return;
    c10::StorageImpl& held = *storage.unsafeGetStorageImpl();
    if (const auto bytes = held.sym_nbytes().maybe_as_int()) {
      track(held._mutable_data_ptr_no_checks(), static_cast<size_t>(*bytes), true);
    }
  }

  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override {
    return inner_deleter_ != nullptr ? release : nullptr;
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    inner_->copy_data(to, from, bytes);
  }

 private:
  static constexpr int kCpu = -1;

  static void release(void* address) {
    if (const record::EngineEvents* events = get().events_) events->freed(address, kCpu);
    get().inner_deleter_(address);
  }

  void track(c10::DataPtr& block, size_t bytes, bool is_preexisting) {
    const record::EngineEvents* events = events_;
    if (events == nullptr || inner_deleter_ == nullptr || block.get() == nullptr ||
        block.get() != block.get_context()) {
      return;
    }
    if (block.get_deleter() == release || block.compare_exchange_deleter(inner_deleter_, release)) {
      events->allocated(block.get(), bytes, kCpu, is_preexisting);
    }
  }

  c10::Allocator* inner_ = c10::GetCPUAllocator();
  c10::DeleterFnPtr inner_deleter_ = inner_->raw_deleter();
  std::atomic<const record::EngineEvents*> events_ = nullptr;
};

}  // namespace opscope::torch_adapter
