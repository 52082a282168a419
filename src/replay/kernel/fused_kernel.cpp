#include "replay/kernel/fused_kernel.h"

#include <ATen/cpu/vec/vec.h>
#include <c10/util/SmallVector.h>

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "replay/kernel/fast_tanh.h"

// Where torch was built with MKL, its own kernels call these. They are faster than at::vec's, and
// give eager's very bits.
#define OPSCOPE_DECLARE_VML(name)                                                                  \
  extern "C" [[gnu::weak, gnu::visibility("default")]] void vms##name(int, const float*, float*,   \
                                                                      long long);                  \
  extern "C" [[gnu::weak, gnu::visibility("default")]] void vmd##name(int, const double*, double*, \
                                                                      long long)
OPSCOPE_DECLARE_VML(Tanh);
OPSCOPE_DECLARE_VML(Exp);
OPSCOPE_DECLARE_VML(Ln);
OPSCOPE_DECLARE_VML(Erf);
OPSCOPE_DECLARE_VML(Sin);
OPSCOPE_DECLARE_VML(Cos);
OPSCOPE_DECLARE_VML(Sqrt);

namespace opscope::replay {
namespace {

using graph::Dimensions;
using graph::ValueId;

constexpr int64_t kTile = 512;
constexpr int64_t kLarge = 1 << 15;  // Elements. Below this, the call costs as much as the work.
#ifdef CPU_CAPABILITY_AVX2
constexpr bool kHasVectors = true;
#else
constexpr bool kHasVectors = false;
#endif
constexpr long long kVmlMode = 0x140102;  // High accuracy, denormals kept, errors ignored.

template <class T>
struct Tile {
  using Vector = at::vec::Vectorized<T>;

  std::array<const T*, 3> operands;
  T* target;
  int64_t count;

  /// `function` takes as many vectors as it has operands.
  template <class Function>
  void map(Function function) const {
    const T* const a = operands[0];
    const T* const b = operands[1];
    const T* const c = operands[2];
    const auto compute = [=](auto load) {
      if constexpr (std::is_invocable_v<Function, Vector>) {
        return function(load(a));
      } else if constexpr (std::is_invocable_v<Function, Vector, Vector>) {
        return function(load(a), load(b));
      } else {
        return function(load(a), load(b), load(c));
      }
    };
    T* const out = target;
    const int64_t rest = count % Vector::size();
    const int64_t whole = count - rest;
    for (int64_t i = 0; i < whole; i += Vector::size()) {
      compute([=](const T* in) { return Vector::loadu(in + i); }).store(out + i);
    }
    if (rest == 0) return;
    compute([=](const T* in) { return Vector::loadu(in + whole, rest); }).store(out + whole, rest);
  }

  template <class Function>
  void map(void (*for_float)(int, const float*, float*, long long),
           void (*for_double)(int, const double*, double*, long long), Function otherwise) const {
    if (for_float == nullptr || for_double == nullptr) {
      map(otherwise);
    } else if constexpr (std::is_same_v<T, float>) {
      for_float(count, operands[0], target, kVmlMode);
    } else {
      for_double(count, operands[0], target, kVmlMode);
    }
  }
};

// The formulas are those of torch's own kernels, down to the order of operations.
template <class T>
void compute_tile(graph::Elementwise::Op function, const Tile<T>& tile, T k, bool may_approximate) {
  using enum graph::Elementwise::Op;
  using V = typename Tile<T>::Vector;
  using In = const V&;
  namespace vec = at::vec;
  const V zero(0);
  const V one(1);
  const V factor(k);
  switch (function) {
    case kAdd:
      return tile.map([=](In a, In b) { return vec::fmadd(b, factor, a); });
    case kMul:
      return tile.map([](In a, In b) { return a * b; });
    case kDiv:
      return tile.map([](In a, In b) { return a / b; });
    case kPow:
      return tile.map([=](In a) { return k == 2 ? a * a : a * a * a; });
    case kMaximum:
      return tile.map([](In a, In b) { return vec::maximum(a, b); });
    case kMinimum:
      return tile.map([](In a, In b) { return vec::minimum(a, b); });
    case kClamp:
      return tile.map([](In a, In b, In c) { return vec::minimum(vec::maximum(a, b), c); });
    case kNeg:
      return tile.map([](In a) { return a.neg(); });
    case kAbs:
      return tile.map([](In a) { return a.abs(); });
    case kRelu:
      return tile.map([=](In a) { return vec::clamp_min(a, zero); });
    case kSigmoid:
      return tile.map([=](In a) { return (one + (zero - a).exp()).reciprocal(); });
    case kSilu:
      return tile.map([=](In a) { return a / (one + a.neg().exp()); });
    case kTanh:
      if constexpr (std::is_same_v<T, float> && kHasVectors) {
        if (may_approximate) return tile.map([](In a) { return fast_tanh(a); });
      }
      return tile.map(vmsTanh, vmdTanh, [](In a) { return a.tanh(); });
    case kExp:
      return tile.map(vmsExp, vmdExp, [](In a) { return a.exp(); });
    case kLog:
      return tile.map(vmsLn, vmdLn, [](In a) { return a.log(); });
    case kErf:
      return tile.map(vmsErf, vmdErf, [](In a) { return a.erf(); });
    case kSin:
      return tile.map(vmsSin, vmdSin, [](In a) { return a.sin(); });
    case kCos:
      return tile.map(vmsCos, vmdCos, [](In a) { return a.cos(); });
    case kSqrt:
      return tile.map(vmsSqrt, vmdSqrt, [](In a) { return a.sqrt(); });
    case kRsqrt:
      return tile.map([](In a) { return a.rsqrt(); });
    case kReciprocal:
      return tile.map([](In a) { return a.reciprocal(); });
    case kTanhBackward:
      return tile.map([=](In a, In b) { return a * vec::fmadd(b.neg(), b, one); });
    case kSigmoidBackward:
      return tile.map([=](In a, In b) { return a * (one - b) * b; });
    case kThresholdBackward:
      return tile.map([=](In a, In b) { return V::blendv(a, zero, b <= factor); });
  }
}

template <class T>
void gather_tile(const T* source, const Dimensions& sizes, const Dimensions& strides, int64_t begin,
                 int64_t count, T* target) {
  for (int64_t done = 0; done < count;) {
    const T* row = source;
    int64_t position = begin + done;
    const int64_t length = std::min(sizes[0] - position % sizes[0], count - done);
    for (size_t d = 0; d < sizes.size(); position /= sizes[d++]) {
      row += position % sizes[d] * strides[d];
    }
    const int64_t stride = strides[0];
    if (stride == 0) {
      std::fill_n(target + done, length, *row);
    } else if (stride == 1) {
      std::copy_n(row, length, target + done);
    } else {
      for (int64_t i = 0; i < length; ++i) target[done + i] = row[i * stride];
    }
    done += length;
  }
}

/// The sizes and strides of `input`, broadcast and in the order of `output`'s memory, with the
/// dimensions that continue one another merged.
std::pair<Dimensions, Dimensions> coalesce_dimensions(const graph::Type& input,
                                                      const graph::Type& output) {
  const size_t rank = output.shape().size();
  const size_t missing = rank - input.shape().size();
  std::vector<size_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t d) { return output.strides[d]; });
  Dimensions sizes;
  Dimensions strides;
  for (const size_t d : order) {
    if (output.shape()[d] == 1) continue;
    const bool is_broadcast = d < missing || input.shape()[d - missing] == 1;
    const int64_t stride = is_broadcast ? 0 : input.strides[d - missing];
    if (!sizes.empty() && stride == strides.back() * sizes.back()) {
      sizes.back() *= output.shape()[d];
    } else {
      sizes.push_back(output.shape()[d]);
      strides.push_back(stride);
    }
  }
  if (sizes.empty()) return {{1}, {1}};
  return {sizes, strides};
}

}  // namespace

FusedKernel::FusedKernel(const graph::Graph& graph, const graph::Block& body, bool is_final)
    : tensor_count_(body.parameters.size() + body.results.size()), slot_count_(tensor_count_) {
  const graph::Type& output = graph[body.results.at(0).as<ValueId>()].type;
  is_double_ = output.dtype == "float64";
  may_approximate_ = is_final && output.element_count() >= kLarge;
  std::unordered_map<ValueId, uint32_t> slots;
  for (uint32_t i = 0; i < body.parameters.size(); ++i) {
    auto [sizes, strides] = coalesce_dimensions(graph[body.parameters[i]].type, output);
    const bool is_direct = strides == Dimensions{1};
    slots[body.parameters[i]] = is_direct ? i : slot_count_;
    if (is_direct) contiguous_slots_.push_back(i);
    if (!is_direct) gathers_.push_back({i, slot_count_++, std::move(sizes), std::move(strides)});
  }
  for (uint32_t i = 0; i < body.results.size(); ++i) {
    slots[body.results[i].as<ValueId>()] =
        contiguous_slots_.emplace_back(body.parameters.size() + i);
  }
  std::unordered_map<ValueId, int> uses_left;
  for (const graph::Node& node : body.nodes) {
    for_each_value(node, [&](ValueId value) { ++uses_left[value]; });
  }
  std::vector<uint32_t> spare;
  for (const graph::Node& node : body.nodes) {
    const std::optional<graph::Elementwise> operation = as_elementwise(node);
    if (!operation) throw graph::GraphError(node.op + " cannot be fused");
    TileOp op = {operation->op, {}, 0, operation->k};
    for (size_t i = 0; i < op.operands.size() && operation->operands[i] != nullptr; ++i) {
      const graph::Operand& operand = *operation->operands[i];
      if (operand.is_number()) {
        op.operands[i] = slot_count_;
        fills_.push_back({slot_count_++, operand.number()});
        continue;
      }
      op.operands[i] = slots.at(operand.as<ValueId>());
      if (--uses_left[operand.as<ValueId>()] == 0 && op.operands[i] >= tensor_count_) {
        spare.push_back(op.operands[i]);
      }
    }
    if (!slots.contains(node.outputs[0])) {
      if (spare.empty()) spare.push_back(slot_count_++);
      slots[node.outputs[0]] = spare.back();
      spare.pop_back();
    }
    op.target = slots[node.outputs[0]];
    ops_.push_back(op);
  }
}

template <class T>
void FusedKernel::run_as(void* const* data, int64_t begin, int64_t end) const {
  struct alignas(64) Scratch {
    std::array<T, kTile> elements;
  };
  thread_local std::vector<Scratch> t_scratch;
  if (t_scratch.size() < slot_count_) t_scratch.resize(slot_count_);
  c10::SmallVector<T*, 32> slots(slot_count_);
  for (uint32_t i = tensor_count_; i < slot_count_; ++i) slots[i] = t_scratch[i].elements.data();
  for (const Fill& fill : fills_) {
    std::fill_n(slots[fill.target], std::min(kTile, end - begin), static_cast<T>(fill.number));
  }
  for (; begin < end; begin += kTile) {
    const int64_t count = std::min(kTile, end - begin);
    for (uint32_t i = 0; i < tensor_count_; ++i) slots[i] = static_cast<T*>(data[i]) + begin;
    for (const Gather& gather : gathers_) {
      gather_tile(static_cast<const T*>(data[gather.parameter]), gather.sizes, gather.strides,
                  begin, count, slots[gather.target]);
    }
    // Each step asks for a share of the next tile, so that memory works while it computes.
    constexpr int64_t kLine = 64 / sizeof(T);
    const int64_t share = kTile / static_cast<int64_t>(ops_.size());
    int64_t ahead = kTile;
    for (const TileOp& op : ops_) {
      for (const int64_t stop = std::min({ahead + share, 2 * kTile, end - begin}); ahead < stop;
           ahead += kLine) {
        for (const uint32_t slot : contiguous_slots_) __builtin_prefetch(slots[slot] + ahead);
      }
      const auto [a, b, c] = op.operands;
      compute_tile<T>(op.function, {{slots[a], slots[b], slots[c]}, slots[op.target], count},
                      static_cast<T>(op.k), may_approximate_);
    }
  }
}

void FusedKernel::run(void* const* data, int64_t begin, int64_t end) const {
  if (is_double_) {
    run_as<double>(data, begin, end);
  } else {
    run_as<float>(data, begin, end);
  }
}

}  // namespace opscope::replay
