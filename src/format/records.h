// The records in a chunk, as their writers and readers both know them.
//
// A record is a tag byte, one varint, then as many varint fields as the tag's top three bits say,
// so a reader can step over fields that it does not know, and takes missing ones for zero. Below
// kFirstTypeWithText the first varint is the ticks since the previous record. From there on it is
// the length of a text that follows the fields.
//
// A struct's members are its fields, in order. Add members only at its end.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace opscope::format {

/// The low five bits of a tag. None is ever added, since an older reader could not tell whether it
/// begins a span. A new record is an extension.
enum class RecordType : uint8_t {
  kOperator = 1,
  kNode,
  kModule,
  kPhase,
  kEnd,
  kEndBelow,
  kScopeBegin,
  kScopeEnd,
  kStep,
  kSequence,
  kStillOpen,
  kNote,
  kCall,
  kAllocate,
  kFree,
  kRuntimeCall,
  kDeviceWork,
  kName = 24,
  kModuleDefinition,
  kProperty,
  kSignature,
  kInputs,
  kExtension = 31,
};

inline constexpr RecordType kFirstTypeWithText = RecordType::kName;
/// An operator's begin or an end with fewer ticks has them in its tag: the low two bits choose one
/// of four types, which are the bytes of these from the lowest on, and the rest replace the count.
inline constexpr uint64_t kShortTicks = 32;
inline constexpr uint32_t kShortEndTypes = 21U << 24U | 20U << 16U | 19U << 8U | 18U;
inline constexpr uint32_t kShortOperatorTypes = 30U << 24U | 29U << 16U | 23U << 8U | 22U;
inline constexpr size_t kMaxFields = 7;
inline constexpr size_t kMaxVarintBytes = 10;
/// Without its text. An extension has its three own fields, and a count, before the others.
inline constexpr size_t kMaxRecordBytes = 1 + (5 + kMaxFields) * kMaxVarintBytes;

enum class ExtensionType : uint32_t {
  kContextDefinition = 1,
  kPreviousDeviceChunk,
  kCallClass,
  kRootCall,
  kConfirmedSteps,
  kNamedKind,
  kCompiledCall,
  kRegion,
  kCallSite,
  kRegionDefinition,
  kLayerDefinition,
  kCallSiteDefinition,
  kShareDefinition,
  kGraphNode,
  kParameterDefinition,
  kPythonFile,
  kPythonFunction,
  kPythonStack,
  kSampleStart,
  kSampledThread,
  kSample,
  kCpuUsage,
  kCost,
  kRecorderTime,
  kCollective,
  kCollectiveEnd,
  kCollectiveWait,
  kOutOfMemory,
  kCostFactor,
  kPaging,
};

/// An integer or an enum, stored as a varint.
struct Field {
  uint64_t value = 0;

  constexpr Field() = default;
  template <class Number>
  requires std::is_integral_v<Number> || std::is_enum_v<Number>
  constexpr Field(Number number) : value(static_cast<uint64_t>(number)) {}  // NOLINT(*-explicit-*)
  constexpr operator uint64_t() const { return value; }                     // NOLINT(*-explicit-*)
};

/// Without its text. Beside its fields it has its ticks, and five numbers of one byte.
template <class Extension>
inline constexpr size_t kMaxExtensionBytes =
    5 + (1 + sizeof(Extension) / sizeof(Field)) * kMaxVarintBytes;

template <class Record>
constexpr auto fields_of(const Record& record) {
  if constexpr (std::is_empty_v<Record>) {
    return std::array<uint64_t, 0>();
  } else {
    static_assert(sizeof record <= kMaxFields * sizeof(Field));
    return std::bit_cast<std::array<uint64_t, sizeof record / sizeof(Field)>>(record);
  }
}

/// Its text holds the extension's count of fields, those fields, and then a text of its own.
struct ExtensionRecord {
  static constexpr auto kType = RecordType::kExtension;
  Field type;
  Field ticks;        // What the first varint of a record without a text is.
  Field begins_span;  // If so, an EndRecord closes it.
};

// A thread's stream. Operators, calls, nodes, modules and phases nest.

struct OperatorRecord {
  static constexpr auto kType = RecordType::kOperator;
  Field name;
};

/// Begins an operator whose SignatureRecord is in the same chunk.
struct CallRecord {
  static constexpr auto kType = RecordType::kCall;
  Field slot;
};

enum NodeHooks : uint8_t { kHasPreHooks = 1, kHasPostHooks = 2 };

struct NodeRecord {
  static constexpr auto kType = RecordType::kNode;
  Field name;
  Field forward_thread;  // Of a node without a sequence, it may be its parameter's address.
  Field sequence_plus_one;
  Field pass_plus_one;
  Field hooks;
};

/// A NodeRecord whose span covers the node's hooks too.
struct NodeRangeRecord {
  static constexpr auto kType = RecordType::kNode;
  Field name;
  Field forward_thread;
  Field sequence_plus_one;
};

struct ModuleRecord {
  static constexpr auto kType = RecordType::kModule;
  Field module;
  Field method = {};  // A name, or zero for a call of the module itself.
};

/// A part of a training step that is neither a module nor an operator. Only a stream of steps has
/// kForward, in place of modules.
enum class Phase : uint8_t {
  kBackward,
  kOptimizer,
  kDataWait,
  kDataFetch,
  kGc,
  kCompile,
  kForward
};

struct PhaseRecord {
  static constexpr auto kType = RecordType::kPhase;
  Field phase;
  Field name = {};  // Of a compiler's phase.
};

/// Closes the innermost span.
struct EndRecord {
  static constexpr auto kType = RecordType::kEnd;
};

struct EndBelowRecord {
  static constexpr auto kType = RecordType::kEndBelow;
  Field still_open;  // How many spans that began later stay open.
};

/// As many as fit into the smallest chunk with room for the longest arguments.
inline constexpr size_t kMaxStillOpenRecords = 200;

/// Stands at the top of a chunk for each span that is open, or else for the innermost ones.
struct StillOpenRecord {
  static constexpr auto kType = RecordType::kStillOpen;
  Field type;
  Field id;      // The first field of the record that began it, or an extension's type.
  Field method;  // Of a module.
};

struct ScopeBeginRecord {
  static constexpr auto kType = RecordType::kScopeBegin;
  Field name;
  Field key;
  Field is_asynchronous;
};

struct ScopeEndRecord {
  static constexpr auto kType = RecordType::kScopeEnd;
  Field key;
};

struct StepRecord {
  static constexpr auto kType = RecordType::kStep;
  Field step_state;  // Of the step that begins. The others are of the one that ends.
  Field samples = {};
  Field preempted_ns = {};
  Field kind = {};  // The name that the program gave it.
  /// Of a provisional step: the definite one that it lies in, plus one. It counts only if that is
  /// the file's last, or has a ConfirmedStepsRecord.
  Field definite_step_plus_one = {};
};

/// A root call has ended.
struct RootCallRecord {
  static constexpr auto kType = ExtensionType::kRootCall;
  Field call_class;
  Field ticks_since_start;
  Field ticks_since_end;
};

/// The thread enters or leaves what torch.compile returned.
struct CompiledCallRecord {
  static constexpr auto kType = ExtensionType::kCompiledCall;
  Field begins;
};

/// Begins a call of one graph of Dynamo's, with the wrappers around it.
struct RegionRecord {
  static constexpr auto kType = ExtensionType::kRegion;
  static constexpr bool kBeginsSpan = true;
  Field region;
};

/// The graph that runs in the open region or node has come to this call site. That lasts until the
/// next one, or the end of the span. Zero stands for code that belongs to none.
struct CallSiteRecord {
  static constexpr auto kType = ExtensionType::kCallSite;
  Field site;
};

/// The thread has added a node to a CUDA graph, or has copied the node `original`.
struct GraphNodeRecord {
  static constexpr auto kType = ExtensionType::kGraphNode;
  Field node;
  Field original;
};

/// The time that ends with this record was the recorder's own.
struct RecorderTimeRecord {
  static constexpr auto kType = ExtensionType::kRecorderTime;
  Field ticks;
};

/// Since the thread last looked, which it does only while its steps have many page faults.
struct PagingRecord {
  static constexpr auto kType = ExtensionType::kPaging;
  Field page_faults;
  Field released_pages;  // By how many the heap has shrunk.
  Field regained_pages;  // By how many it has grown, but not past the most that it ever had.
};

enum CollectiveFlags : uint8_t { kSynchronous = 1, kOnDevice = 2 };
inline constexpr unsigned kCollectiveFlagBits = 2;

/// The thread is about to issue a collective, a send or a receive.
struct CollectiveRecord {
  static constexpr auto kType = ExtensionType::kCollective;
  Field key;       // No other of the process has it.
  Field name;      // Such as "gloo:all_reduce".
  Field group;     // Its name.
  Field sequence;  // From one, in the group. Sends and receives count apart for each peer.
  Field bytes;
  Field dtype;           // A name.
  Field peer_and_flags;  // The peer's rank in the group plus one, above the CollectiveFlags.
};

/// kIssued: the call has returned, and nothing but a wait or a kernel will tell when it finishes.
enum class CollectiveOutcome : uint8_t { kFinished, kFailed, kTimedOut, kIssued };

/// On any thread.
struct CollectiveEndRecord {
  static constexpr auto kType = ExtensionType::kCollectiveEnd;
  Field key;
  Field outcome;
  Field work;  // With kIssued: the address of its c10d::Work.
};

/// The thread begins or ends a wait for a collective.
struct CollectiveWaitRecord {
  static constexpr auto kType = ExtensionType::kCollectiveWait;
  Field work;              // Zero if it is not known.
  Field outcome_plus_one;  // Zero at the beginning.
};

/// An exception that says so leaves the innermost module or phase, or has ended the program.
struct OutOfMemoryRecord {
  static constexpr auto kType = ExtensionType::kOutOfMemory;
  Field message;  // A name.
};

struct SequenceRecord {
  static constexpr auto kType = RecordType::kSequence;
  Field torch_thread;
  Field next_sequence;  // Autograd's.
};

enum class Note : uint8_t { kFunction, kReason, kError, kGraphBreak };

/// A fact about the compilation that is open.
struct NoteRecord {
  static constexpr auto kType = RecordType::kNote;
  Field note;
  Field name;
};

struct AllocateRecord {
  static constexpr auto kType = RecordType::kAllocate;
  Field address;
  Field bytes;
  Field device_plus_one;
  Field predates;  // The block is older than the records.
};

struct FreeRecord {
  static constexpr auto kType = RecordType::kFree;
  Field address;
  Field device_plus_one;
};

inline constexpr size_t kSignatureSlots = 4096;
inline constexpr size_t kMaxArgumentBytes = 1024;

/// Arguments are a row of values, each this byte and then varints.
enum class ValueTag : uint8_t {
  kNone,
  kFalse,
  kTrue,
  kInteger,  // zigzag
  kReal,     // the bits of a double, with their bytes reversed
  kText,     // length, then the bytes
  kWord,     // the same, for a text that is shown without quotes
  kTensor,   // torch's ScalarType, rank, then each size + 1, or 0 where it is not known
  kList,     // length, how many of the values follow
};

/// Parameters' names are joined by commas. One of these follows a name whose integers are an enum.
inline constexpr char kDtypeMark = '#';
inline constexpr char kLayoutMark = '%';
inline constexpr char kMemoryFormatMark = '&';

/// Its text is the arguments.
struct SignatureRecord {
  static constexpr auto kType = RecordType::kSignature;
  Field slot;
  Field name;
  Field parameters;
  Field source;  // Zero for that of the caller.
};

/// Its text is the tensors that the root module which has just begun was given, as arguments.
struct InputsRecord {
  static constexpr auto kType = RecordType::kInputs;
};

// A device stream, whose chunks have no thread. Its records are in no order, and their ticks are a
// zigzag difference.

struct RuntimeCallRecord {
  static constexpr auto kType = RecordType::kRuntimeCall;
  Field name;
  Field duration_ticks;
  Field correlation;
  Field os_thread;
};

enum class WorkKind : uint8_t { kKernel, kCopy, kMemset };

struct DeviceWorkRecord {
  static constexpr auto kType = RecordType::kDeviceWork;
  Field name;
  Field duration_ticks;
  Field correlation;
  Field kind;
  Field device;
  Field stream;
  Field bytes_or_node = {};  // The bytes of a copy or a memset; a kernel's node in a CUDA graph.
};

/// Opens every device chunk but a stream's first, so that a reader need not decode the one before.
struct PreviousDeviceChunkRecord {
  static constexpr auto kType = ExtensionType::kPreviousDeviceChunk;
  Field earliest_start_ticks;
};

// The sample stream. Its threads are numbered by slots, which count from one and are used again.

enum class ThreadStatus : uint8_t { kRunning, kWaitingForGil, kBlocked };
inline constexpr unsigned kThreadStatusBits = 2;

/// Empties every slot. The next sample stands for the time since this record.
struct SampleStartRecord {
  static constexpr auto kType = ExtensionType::kSampleStart;
};

/// Its text is the thread's name in Python.
struct SampledThreadRecord {
  static constexpr auto kType = ExtensionType::kSampledThread;
  Field slot;
  Field os_thread;
};

/// A sample of all the threads, which stands for the time since the one before. Its text lists
/// those that have changed, each as two varints: the slot, and the stack above the bits of a
/// ThreadStatus. A thread whose stack is zero runs no Python.
struct SampleRecord {
  static constexpr auto kType = ExtensionType::kSample;
  Field gil_holder;  // A slot, or zero.
  Field count;       // More than one while no thread runs.
};

/// What the process's threads got of the machine, in the time that ends with this record.
struct CpuUsageRecord {
  static constexpr auto kType = ExtensionType::kCpuUsage;
  Field duration_ns;
  Field cpu_ns;
  Field queued_ns;          // Waiting for a core, of all threads together.
  Field longest_queued_ns;  // The same, of the thread that waited most.
  Field throttled_ns;       // By the quota of its cgroup.
  Field cores;              // That its threads may run on.
  Field quota_millicores;   // Zero for none.
};

// The definition stream.

// The ids of each of these three count from one.

/// Its text is the path.
struct PythonFileRecord {
  static constexpr auto kType = ExtensionType::kPythonFile;
  Field id;
  Field is_library;
};

/// Its text is the qualified name.
struct PythonFunctionRecord {
  static constexpr auto kType = ExtensionType::kPythonFunction;
  Field id;
  Field file;
  Field first_line;
};

/// A frame, with all those that called it.
struct PythonStackRecord {
  static constexpr auto kType = ExtensionType::kPythonStack;
  Field id;
  Field caller;  // An earlier stack, or zero.
  Field function;
  Field line;
};

/// Its text is the name.
struct NameRecord {
  static constexpr auto kType = RecordType::kName;
  Field id;
};

enum ModuleFlags : uint8_t { kCompiledModule = 1 };

struct ModuleDefinitionRecord {
  static constexpr auto kType = RecordType::kModuleDefinition;
  Field id;
  Field type;
  Field parent;
  Field attribute;
  Field wraps;
  Field flags;
};

/// A module's first call from a chain of callers, outside backward and compilation. Modules are
/// named by who calls them, so a reader that skips steps needs these to give the same names.
struct ContextDefinitionRecord {
  static constexpr auto kType = ExtensionType::kContextDefinition;
  Field id;      // They count from one.
  Field caller;  // Zero for none.
  Field module;
  Field method;
};

/// A graph of Dynamo's, as it runs for certain modules. Equal blocks that share code each have one.
struct RegionDefinitionRecord {
  static constexpr auto kType = ExtensionType::kRegionDefinition;
  Field id;
  Field wrappers;  // The module that stands for guards and wrappers. Zero if it has no call sites.
  Field is_entry;  // Torch calls its frame, so that only guards run before it.
  // Names of graph breaks, each a source line, a newline and the reason.
  Field resumes;
  Field ends_with;
};

/// A call of a module inside a region. A region's layers count from one, in the order of these.
struct LayerDefinitionRecord {
  static constexpr auto kType = ExtensionType::kLayerDefinition;
  Field region;
  Field caller;  // An earlier layer, or zero for the region's caller.
  Field module;  // Zero if it was not found.
};

/// A parameter of the module of a region's layer.
struct ParameterDefinitionRecord {
  static constexpr auto kType = ExtensionType::kParameterDefinition;
  Field region;
  Field layer;
  Field address;
};

/// The others are names. Those of a generated kernel alone are not zero.
struct CallSiteDefinitionRecord {
  static constexpr auto kType = ExtensionType::kCallSiteDefinition;
  Field id;
  Field sources;  // One on each line, as are the operators.
  Field kernel;
  Field operators;
};

/// A layer's part of a call site's time.
struct ShareDefinitionRecord {
  static constexpr auto kType = ExtensionType::kShareDefinition;
  Field site;
  Field layer;
  Field weight;
};

enum CallFlags : uint8_t {
  kWithGradients = 1,
  kInTrainingMode = 2,
  kContinues = 4,  // It takes one token after a call of the same module that took tokens.
  kAuxiliary = 8,
  kStartsGeneration = 16,  // Calls that continue have followed one of this class.
};

/// What some root calls have in common. A reader decides their kind from all of these.
struct CallClassRecord {
  static constexpr auto kType = ExtensionType::kCallClass;
  Field id;  // They count from one.
  Field module;
  Field method;
  Field flags;
};

/// The provisional steps in this definite one count.
struct ConfirmedStepsRecord {
  static constexpr auto kType = ExtensionType::kConfirmedSteps;
  Field definite_step;
};

/// Some step has this name for its kind.
struct NamedKindRecord {
  static constexpr auto kType = ExtensionType::kNamedKind;
  Field name;
};

/// What the recorder adds time for. An operator is nested if it is in another, or in a node.
enum class Cost : uint8_t {
  kOperator,
  kNestedOperator,
  kCall,  // An operator with its arguments. A nested one counts too if its own line is looked up.
  kNestedCall,
  kNode,       // Where the span covers the node alone.
  kNodeRange,  // Where it covers the node's hooks too.
  kNodeRangeAtShapes,
  kScope,
  kModule,
  kRootCall,
  kStep,
  kAllocation,  // Or a free.
  // The three kinds of node again, for an AccumulateGrad. Torch demangles its name for each call.
  kAccumulation,
  kAccumulationRange,
  kAccumulationRangeAtShapes,
  kCallSite,
  // What an operator's first call in a step costs on top, since torch's code for observing it has
  // left the caches by then. No callback sees that, so these two are only ever calibrated.
  kFirstOperator,
  kFirstCall,
  kPhase,
};
inline constexpr size_t kCosts = 19;

/// What one event adds to this process, as far as it has been timed. The last of each kind counts.
struct CostRecord {
  static constexpr auto kType = ExtensionType::kCost;
  Field cost;
  Field ns;
  Field samples;
};

/// Scales the cost of the calls with arguments in an outermost operator or node, itself included.
/// The last for each name counts.
struct CostFactorRecord {
  static constexpr auto kType = ExtensionType::kCostFactor;
  Field name;
  Field thousandths;
};

/// Facts about the process. The last record of each counts, except that notices and settings
/// accumulate.
enum class Property : uint8_t {
  kRole,                  // text
  kRank,                  // number
  kStepSource,            // StepSource
  kNotice,                // text: a feature that was lost, and why
  kOperatorCostPs,        // of one operator or scope, where there is no CostRecord
  kModuleCostPs,          // the same for one module call
  kNoEngine,              // 1 if operators and backward nodes could not be observed
  kNodeCostPs,            // the same for one backward node
  kHasMemory,             // 1 if allocations are recorded
  kHasDevices,            // 1 once device work has been
  kDroppedDeviceRecords,  // number
  kDefinesContexts,       // 1 as long as every context gets its definition
  kTrains,                // 1 once a backward pass or an optimizer has run
  kConcurrentSteps,       // 1 if several threads end steps, each its own
  kPythonRate,            // samples a second, once Python is sampled; text: the host
  kCalibrationPs,         // the mean time of a fixed loop, which tells the machine's speed
  kTorchThreads,          // how many threads an operator may use
  kSettings,              // text: keys and values in turn, each followed by a zero byte
  kRaisedLevel,           // a Level that `opscope set` has asked for; the highest counts
  kPageFaultPs,           // the time to touch a new page and to give it back
};

inline constexpr std::string_view kDataWorkerRole = "dataloader worker";
inline constexpr std::string_view kAnomalyScope = "anomaly mode: stack trace";

struct PropertyRecord {
  static constexpr auto kType = RecordType::kProperty;
  Field property;
  Field number;
};

}  // namespace opscope::format
