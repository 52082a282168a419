#include "analysis/kernel_names.h"

#include <cxxabi.h>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <memory>

namespace opscope::analysis {
namespace {

constexpr size_t kLongestKernelName = 80;

std::string demangled(std::string name) {
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : name;
}

bool is_identifier_byte(char byte) {
  return std::isalnum(static_cast<unsigned char>(byte)) != 0 || byte == '_';
}

/// PyTorch runs most operators through a few generic kernels. This is what tells them apart.
std::string_view functor_in(std::string_view arguments) {
  std::string_view found;
  for (size_t at = 0; at < arguments.size(); ++at) {
    const size_t start = at;
    while (at < arguments.size() && is_identifier_byte(arguments[at])) ++at;
    const std::string_view word = arguments.substr(start, at - start);
    const auto has = [word](std::string_view part) { return word.find(part) != word.npos; };
    const bool makes_lambda = !word.empty() && arguments.substr(at).starts_with("(at::Tensor");
    if (!makes_lambda && !has("Functor") && !has("_functor") && !has("_kernel") &&
        !word.ends_with("Ops"))
      continue;
    found = word;
    const bool is_wrapper = has("gpu_kernel") || has("aryFunctor") || has("ListFunctor");
    if (!is_wrapper) break;
  }
  return found;
}

std::string without_decoration(std::string_view name) {
  if (name.starts_with("void ")) name.remove_prefix(5);
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  size_t start = 0;
  size_t end = 0;
  while (end < name.size()) {
    if (name.substr(end).starts_with(kAnonymous)) {
      start = end += kAnonymous.size();
    } else if (name.substr(end).starts_with("::")) {
      start = end += 2;
    } else if (is_identifier_byte(name[end])) {
      ++end;
    } else {
      break;
    }
  }
  const std::string_view rest = name.substr(end);
  if (start == end || !(rest.empty() || rest[0] == '<' || rest[0] == '(')) return std::string(name);
  std::string base(name.substr(start, end - start));
  if (!rest.starts_with('<')) return base;
  std::string_view functor = functor_in(rest);
  if (functor.empty() && (base.starts_with("Kernel") || base == "kernel")) {
    // CUTLASS's are all called so, and their one argument is their real name.
    return base + std::string(rest.substr(0, rest.find('(')));
  }
  return functor.empty() ? base : base + "<" + std::string(functor) + ">";
}

/// The first that has one of its words in a kernel's name is the kernel's. Inductor's are named
/// after operators whose work they do not do, so they come early.
constexpr auto kCategories = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"communication",
     "nccl rccl allreduce all_reduce cross_device_reduce all_gather reduce_scatter"},
    {"elementwise", "triton_poi_"},
    {"reduction", "triton_red_ triton_per_"},
    {"optimizer", "multi_tensor_apply adam"},
    {"key-value cache", "reshape_and_cache kv_cache"},
    {"attention", "attention attn flash fmha sdpa reduce_segments"},
    {"convolution",
     "conv2d conv3d convolve convolution _conv conv_ fprop dgrad wgrad winograd im2col col2im "
     "miopensp3 igemm_"},
    {"matrix product", "gemm gemv matmul cijk_ nvjet marlin splitk triton_tem_ triton_mm"},
    {"expert routing", "moe routing bitmatrix expert"},
    {"normalization", "norm bn_fw bn_bw gammabeta"},
    {"softmax", "softmax"},
    {"pooling", "pool"},
    {"embedding", "embedding rotary"},
    {"sorting", "topk sort"},
    {"indexing", "gather scatter index"},
    {"copy", "copy transpose nchwtonhwc nhwctonchw"},
    {"reduction", "reduce"},
    {"elementwise", "elementwise dropout act_and_mul"},
});

}  // namespace

std::string_view kernel_category(EventKind kind, std::string_view name) {
  if (kind != EventKind::kKernel) return "copy";
  // Without the types of its parameters, which have words such as "index" too.
  std::string words = without_decoration(demangled(std::string(name)));
  if (words.starts_with("kentry") || words.starts_with("device_kernel")) words = name;
  for (char& byte : words) byte = static_cast<char>(std::tolower(static_cast<unsigned char>(byte)));
  for (const auto& [category, marks] : kCategories) {
    for (size_t start = 0, end = 0; start < marks.size(); start = end + 1) {
      end = std::min(marks.find(' ', start), marks.size());
      if (words.find(marks.substr(start, end - start)) != std::string::npos) return category;
    }
  }
  return "other";
}

std::string_view fused_operators(std::string_view name) {
  constexpr std::string_view kFused = "_fused_";
  const size_t start = name.find(kFused);
  const size_t end = name.rfind('_');
  if (!name.starts_with("triton_") || start == name.npos || end < start + kFused.size()) return {};
  return name.substr(start + kFused.size(), end - start - kFused.size());
}

std::string short_kernel_name(std::string_view name) {
  std::string shorter = without_decoration(demangled(std::string(name)));
  if (shorter.size() <= kLongestKernelName) return shorter;
  // Tuned kernels differ only at the end of their names, and must stay apart.
  const std::string mark = fmt::format("...{:04x}", std::hash<std::string>()(shorter) & 0xffffU);
  size_t kept = kLongestKernelName - mark.size();
  while (kept > 0 && (static_cast<unsigned char>(shorter[kept]) & 0xc0U) == 0x80) --kept;
  return shorter.substr(0, kept) + mark;
}

}  // namespace opscope::analysis
