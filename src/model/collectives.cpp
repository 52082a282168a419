#include "model/collectives.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

namespace opscope {
namespace {

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return lower;
}

/// The function's own name, in lower case and without underscores.
std::string bare_name(std::string_view name) {
  std::string bare =
      lower_case(name.substr(0, name.find_first_of("<(", 1 + name.rfind("(anonymous"))));
  std::erase(bare, '_');
  return bare;
}

}  // namespace

bool is_communication_kernel(std::string_view name) {
  if (name.find("nccl") != name.npos || name.find("rccl") != name.npos) return true;
  // Inductor names a kernel after the operators around it.
  if (name.starts_with("triton_")) return false;
  constexpr std::array kMarks = {"crossdevicereduce", "quickreduce", "allreduce", "allgather",
                                 "reducescatter",     "alltoall",    "deepep::"};
  const std::string bare = bare_name(name);
  return std::ranges::any_of(kMarks,
                             [&bare](const char* mark) { return bare.find(mark) != bare.npos; });
}

std::string collective_kind(std::string_view name) {
  // The first that fits.
  constexpr auto kKinds =
      std::to_array<std::pair<const char*, const char*>>({{"allreduce", "all_reduce"},
                                                          {"crossdevicereduce", "all_reduce"},
                                                          {"quickreduce", "all_reduce"},
                                                          {"reducescatter", "reduce_scatter"},
                                                          {"allgather", "all_gather"},
                                                          {"alltoall", "all_to_all"},
                                                          {"broadcast", "broadcast"},
                                                          {"barrier", "barrier"},
                                                          {"sendrecv", "send_recv"},
                                                          {"send", "send"},
                                                          {"recv", "recv"},
                                                          {"gather", "gather"},
                                                          {"scatter", "scatter"},
                                                          {"reduce", "reduce"}});
  const std::string bare = bare_name(name);
  const auto* found =
      std::ranges::find_if(kKinds, [&bare](auto& it) { return bare.find(it.first) != bare.npos; });
  return found != kKinds.end() ? found->second : "other";
}

std::string dtype_of_scalar_type(std::string_view name) {
  constexpr auto kDtypes =
      std::to_array<std::pair<std::string_view, const char*>>({{"Float", "float32"},
                                                               {"Double", "float64"},
                                                               {"Half", "float16"},
                                                               {"Long", "int64"},
                                                               {"Int", "int32"},
                                                               {"Short", "int16"},
                                                               {"Char", "int8"},
                                                               {"Byte", "uint8"},
                                                               {"ComplexFloat", "complex64"},
                                                               {"ComplexDouble", "complex128"}});
  const auto* found = std::ranges::find(kDtypes, name, [](auto& it) { return it.first; });
  return found != kDtypes.end() ? found->second : lower_case(name);
}

// torch names a type by its bits, as in "bfloat16" and "float8_e5m2".
int64_t element_size(std::string_view dtype) {
  if (dtype == "bool") return 1;
  dtype.remove_prefix(std::min(dtype.size(), dtype.find_first_of("0123456789")));
  int bits = 0;
  std::from_chars(dtype.begin(), dtype.end(), bits);
  return bits <= 128 ? bits / 8 : 0;
}

std::vector<uint64_t> parse_ranks(std::string_view text) {
  std::vector<uint64_t> ranks;
  for (const char* at = text.begin(); at < text.end(); ++at) {
    uint64_t rank = 0;
    const auto [end, error] = std::from_chars(at, text.end(), rank);
    if (error != std::errc()) break;
    ranks.push_back(rank);
    at = end;
  }
  return ranks;
}

std::string describe_ranks(std::vector<uint64_t> ranks) {
  std::ranges::sort(ranks);
  std::string text;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] <= ranks[last] + 1) ++last;
    text += (first == 0 ? "" : ", ") + std::to_string(ranks[first]);
    if (ranks[first] != ranks[last]) text += "-" + std::to_string(ranks[last]);
  }
  return text;
}

}  // namespace opscope
