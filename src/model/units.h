// Quantities as people read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace opscope {

std::string format_ns(double ns);         // "12.3 ms"
std::string format_bytes(double bytes);   // "1.50 GiB"
std::string format_flops(double flops);   // "1.50 GFLOP"
std::string format_share(double share);   // "12.3%"
std::string format_count(int64_t count);  // "12,345"
/// "1 step", "2 steps".
std::string count_of(uint64_t count, std::string_view noun);

inline std::string format_ns(int64_t ns) { return format_ns(static_cast<double>(ns)); }

}  // namespace opscope
