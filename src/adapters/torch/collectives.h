// Observes torch.distributed. Every collective, from Python or from C++, goes through an operator
// of the namespace c10d, and none has a kernel at the dispatch key BackendSelect. One that is
// registered there sees each call and its Work, and costs other operators nothing.
#pragma once

#include "record/engine.h"

#ifndef OPSCOPE_DISTRIBUTED

namespace opscope::torch_adapter {
inline bool observe_collectives(const record::EngineEvents& /*events*/) { return false; }
}  // namespace opscope::torch_adapter

#else

#include <torch/library.h>

#include <map>
#include <mutex>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

namespace opscope::torch_adapter {

class CollectiveObserver {
 public:
  /// Never destroyed, since its kernels stay registered.
  static CollectiveObserver& get() {
    static auto* const observer = new CollectiveObserver;
    return *observer;
  }

  void install(const record::EngineEvents& events) {
    if (std::exchange(events_, &events) != nullptr) return;
    c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
    for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
      const bool is_wait = name.name.starts_with("_c10d_functional::wait_tensor");
      if (!is_wait && !name.name.starts_with("c10d::")) continue;
      const auto op = dispatcher.findSchema(name);
      if (!op || op->hasKernelForDispatchKey(c10::DispatchKey::BackendSelect)) continue;
      const std::string qualified = c10::toString(name);
      if (is_wait) {
        waits_.impl(qualified.c_str(), torch::CppFunction::makeFromBoxedFunction<&run_wait>());
      } else if (op->schema().argumentIndexWithName("process_group")) {
        collectives_.impl(qualified.c_str(),
                          torch::CppFunction::makeFromBoxedFunction<&run_collective>());
      }
    }
  }

 private:
  struct Payload {
    uint64_t bytes = 0;
    const at::Tensor* first = nullptr;

    void add(const c10::IValue& value) {
      if (value.isList()) {
        for (const c10::IValue& item : value.toListRef()) add(item);
      } else if (value.isTensor() && value.toTensor().defined()) {
        const at::Tensor& tensor = value.toTensor();
        bytes += static_cast<uint64_t>(tensor.numel()) * tensor.itemsize();
        if (first == nullptr) first = &tensor;
      }
    }
  };

  struct Issued {
    uint64_t key = 0;
    bool has_future = false;  // One that completes when the collective does.
  };

  static record::Text text_of(std::string_view text) { return {text.data(), text.size()}; }

  static void redispatch(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                         c10::Stack* stack) {
    op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER,
                                                  c10::DispatchKey::BackendSelect),
                       stack);
  }

  static void run_wait(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
    const record::EngineEvents& events = *get().events_;
    events.begin_wait(nullptr);
    const auto end = [&](void* /*unused*/) { events.end_wait(nullptr, {}); };
    const std::unique_ptr<void, decltype(end)> ends_wait(stack, end);
    redispatch(op, keys, stack);
  }

  static void run_collective(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                             c10::Stack* stack) {
    const record::EngineEvents& events = *get().events_;
    Issued issued;
    try {
      issued = get().begin(op.schema(), torch::jit::last(*stack, op.schema().arguments().size()));
    } catch (const std::exception&) {
      // The operator itself says what is wrong with its arguments.
    }
    if (issued.key == 0) return redispatch(op, keys, stack);
    try {
      redispatch(op, keys, stack);
    } catch (const std::exception& error) {
      events.end_collective(issued.key, text_of(error.what()));
      throw;
    }
    if (op.schema().returns().empty()) return events.end_collective(issued.key, {});
    watch(issued, stack->back());
  }

  static void watch(Issued issued, const c10::IValue& result) {
    const record::EngineEvents& events = *get().events_;
    c10::intrusive_ptr<c10d::Work> work;
    try {
      work = result.toCustomClass<c10d::Work>();
      if (work && issued.has_future) {
        return work->getFuture()->addCallback(
            [&events, key = issued.key](c10::ivalue::Future& future) {
              events.end_collective(
                  key, text_of(future.hasError() ? future.tryRetrieveErrorMessage() : ""));
            });
      }
    } catch (const std::exception&) {
      // Then only a wait tells when it has finished.
    }
    events.collective_issued(issued.key, work.get());
  }

  Issued begin(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments) {
    const auto argument = [&](std::string_view name) -> const c10::IValue* {
      const auto index = schema.argumentIndexWithName(name);
      return index ? &arguments[*index] : nullptr;
    };
    // Of the results and the inputs, the larger is the whole of what the ranks exchange.
    std::array<Payload, 2> sides;
    for (size_t i = 0; i < sides.size(); ++i) sides.at(i).add(arguments[i]);
    const Payload& payload =
        sides[1].bytes > sides[0].bytes || sides[0].first == nullptr ? sides[1] : sides[0];
    if (payload.first == nullptr || payload.first->is_meta()) return {};
    const auto group = argument("process_group")->toCustomClass<c10d::ProcessGroup>();
    const std::string backend = group->getBackend(payload.first->device().type())->getBackendName();
    const std::string_view operation =
        std::string_view(schema.name()).substr(std::strlen("c10d::"));
    const bool is_barrier = operation.find("barrier") != operation.npos;
    const bool is_send = operation == "send";
    const bool has_peer = is_send || operation.starts_with("recv");
    const c10::IValue* peer = has_peer ? argument(is_send ? "dst" : "src") : nullptr;
    const uint64_t peer_plus_one = peer != nullptr ? peer->toInt() + 1 : 0;
    const c10::IValue* is_asynchronous = argument("async_op");
    const bool is_on_device = !payload.first->is_cpu();
    const uint64_t flags =
        (is_on_device ? format::kOnDevice : 0) |
        (schema.returns().empty() || (is_asynchronous != nullptr && !is_asynchronous->toBool())
             ? format::kSynchronous
             : 0);
    const std::string& group_name = group->getGroupName();
    const uint64_t sequence =
        next_sequence({group_name, has_peer ? 1 + 2 * peer_plus_one + (is_send ? 1 : 0) : 0});
    const uint64_t key = events_->begin_collective(
        {text_of(backend + ":" + std::string(operation)), text_of(group_name),
         text_of(is_barrier ? "" : c10::toString(payload.first->scalar_type())), sequence,
         is_barrier ? 0 : payload.bytes, peer_plus_one << format::kCollectiveFlagBits | flags});
    return {key, !has_peer && !is_on_device};
  }

  // It counts while nothing records too, so that ranks agree whenever each has begun to.
  uint64_t next_sequence(const std::pair<std::string, uint64_t>& channel) {
    const std::lock_guard held(mutex_);
    return ++sequences_[channel];
  }

  const record::EngineEvents* events_ = nullptr;
  torch::Library collectives_{torch::Library::IMPL, "c10d", c10::DispatchKey::BackendSelect,
                              __FILE__, __LINE__};
  torch::Library waits_{torch::Library::IMPL, "_c10d_functional", c10::DispatchKey::BackendSelect,
                        __FILE__, __LINE__};
  std::mutex mutex_;
  std::map<std::pair<std::string, uint64_t>, uint64_t> sequences_;
};

inline bool observe_collectives(const record::EngineEvents& events) {
  try {
    CollectiveObserver::get().install(events);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace opscope::torch_adapter

#endif
