// Checks, by compiling, that opscope's picture of CUPTI's interface is what CUPTI's headers say.
#include <cupti_activity.h>
#include <cupti_version.h>

#include <cstddef>

#include "adapters/cupti/abi.h"

namespace opscope::cupti {

#define SAME_FIELD(Ours, ours, Theirs, theirs)                      \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && \
                sizeof(Ours::ours) == sizeof(Theirs::theirs))
#define SAME_NUMBER(ours, theirs) static_assert(static_cast<uint32_t>(ours) == (theirs))

template <class Theirs>
struct KernelMatches {
  SAME_FIELD(KernelActivity, start, Theirs, start);
  SAME_FIELD(KernelActivity, end, Theirs, end);
  SAME_FIELD(KernelActivity, device, Theirs, deviceId);
  SAME_FIELD(KernelActivity, stream, Theirs, streamId);
  SAME_FIELD(KernelActivity, correlation, Theirs, correlationId);
  SAME_FIELD(KernelActivity, name, Theirs, name);
  SAME_FIELD(KernelActivity, graph_node, Theirs, graphNodeId);
};

template <class Theirs>
struct TransferMatches {
  SAME_FIELD(TransferActivity, bytes, Theirs, bytes);
  SAME_FIELD(TransferActivity, start, Theirs, start);
  SAME_FIELD(TransferActivity, end, Theirs, end);
  SAME_FIELD(TransferActivity, device, Theirs, deviceId);
  SAME_FIELD(TransferActivity, stream, Theirs, streamId);
};

template <class Theirs>
struct CopyMatches : TransferMatches<Theirs> {
  SAME_FIELD(TransferActivity, copy_kind, Theirs, copyKind);
  SAME_FIELD(TransferActivity, source_kind, Theirs, srcKind);
  SAME_FIELD(TransferActivity, destination_kind, Theirs, dstKind);
};

template struct KernelMatches<CUpti_ActivityKernel9>;  // CUDA 12
template struct KernelMatches<CUpti_ActivityKernel10>;
#if CUPTI_API_VERSION >= 130200
template struct KernelMatches<CUpti_ActivityKernel11>;
#endif
template struct CopyMatches<CUpti_ActivityMemcpy5>;
template struct CopyMatches<CUpti_ActivityMemcpy6>;
template struct CopyMatches<CUpti_ActivityMemcpyPtoP4>;
template struct TransferMatches<CUpti_ActivityMemset4>;
SAME_FIELD(TransferActivity, correlation, CUpti_ActivityMemcpy5, correlationId);
SAME_FIELD(TransferActivity, correlation, CUpti_ActivityMemcpy6, correlationId);
SAME_FIELD(TransferActivity, correlation, CUpti_ActivityMemset4, correlationId);
SAME_FIELD(TransferActivity, memset_kind, CUpti_ActivityMemset4, memoryKind);
SAME_FIELD(TransferActivity, peer_correlation, CUpti_ActivityMemcpyPtoP4, correlationId);
SAME_FIELD(ApiActivity, callback, CUpti_ActivityAPI, cbid);
SAME_FIELD(ApiActivity, start, CUpti_ActivityAPI, start);
SAME_FIELD(ApiActivity, end, CUpti_ActivityAPI, end);
SAME_FIELD(ApiActivity, thread, CUpti_ActivityAPI, threadId);
SAME_FIELD(ApiActivity, correlation, CUpti_ActivityAPI, correlationId);
static_assert(offsetof(GraphData, node) == offsetof(CUpti_GraphData, node));
static_assert(offsetof(GraphData, original_node) == offsetof(CUpti_GraphData, originalNode));
static_assert(offsetof(ResourceData, descriptor) ==
              offsetof(CUpti_ResourceData, resourceDescriptor));
static_assert(offsetof(CUpti_CallbackData, callbackSite) == 0);

SAME_NUMBER(kSuccess, CUPTI_SUCCESS);
SAME_NUMBER(kNoMoreRecords, CUPTI_ERROR_MAX_LIMIT_REACHED);
SAME_NUMBER(kHasSubscriber, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
SAME_NUMBER(ActivityKind::kCopy, CUPTI_ACTIVITY_KIND_MEMCPY);
SAME_NUMBER(ActivityKind::kMemset, CUPTI_ACTIVITY_KIND_MEMSET);
SAME_NUMBER(ActivityKind::kDriverCall, CUPTI_ACTIVITY_KIND_DRIVER);
SAME_NUMBER(ActivityKind::kRuntimeCall, CUPTI_ACTIVITY_KIND_RUNTIME);
SAME_NUMBER(ActivityKind::kKernel, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
SAME_NUMBER(ActivityKind::kPeerCopy, CUPTI_ACTIVITY_KIND_MEMCPY2);
SAME_NUMBER(Domain::kDriver, CUPTI_CB_DOMAIN_DRIVER_API);
SAME_NUMBER(Domain::kRuntime, CUPTI_CB_DOMAIN_RUNTIME_API);
SAME_NUMBER(Domain::kResource, CUPTI_CB_DOMAIN_RESOURCE);
SAME_NUMBER(kGraphNodeCreated, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED);
SAME_NUMBER(kGraphNodeCloned, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED);
SAME_NUMBER(kForcedFlush, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
SAME_NUMBER(kSystemThreadIds, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
SAME_NUMBER(kApiExit, CUPTI_API_EXIT);

}  // namespace opscope::cupti
