#include "import/kineto/scanner.h"

#include <algorithm>
#include <span>

#include "import/kineto/item.h"
#include "io/json.h"

namespace opscope::kineto {
namespace {

constexpr size_t kMostGaps = 4096;

using NamedKey = std::pair<std::string_view, Key>;

constexpr auto kEventKeys = std::to_array<NamedKey>({
    {"ph", Key::kPhase},
    {"cat", Key::kCategory},
    {"name", Key::kName},
    {"pid", Key::kPid},
    {"tid", Key::kTid},
    {"ts", Key::kTime},
    {"dur", Key::kDuration},
    {"id", Key::kId},
    {"args", Key::kArgs},
});

constexpr auto kArgumentKeys = std::to_array<NamedKey>({
    {"Sequence number", Key::kSequence},
    {"Fwd thread id", Key::kForwardThread},
    {"correlation", Key::kCorrelation},
    {"device", Key::kDevice},
    {"Device Id", Key::kDevice},
    {"stream", Key::kStream},
    {"bytes", Key::kBytes},
    {"Bytes", Key::kBytes},
    {"Addr", Key::kAddress},
    {"Device Type", Key::kDeviceType},
    {"Total Allocated", Key::kTotalBytes},
    {"name", Key::kLabel},
    {kStatedKey, Key::kStated},
    {"Input Dims", Key::kSizes},
    {"Input dims", Key::kSizes},
    {"Input type", Key::kTypes},
    {"Concrete Inputs", Key::kValues},
    {"Call stack", Key::kStack},
});

Key key_named(std::string_view name, std::span<const NamedKey> keys) {
  const auto found =
      std::find_if(keys.begin(), keys.end(), [name](auto& key) { return key.first == name; });
  return found == keys.end() ? Key::kOther : found->second;
}

}  // namespace

// Null if what follows is not JSON.
[[gnu::noinline]] Scanner::Gap* Scanner::learn(Gap& previous, const char* at, bool in_args) {
  Level& level = levels_[in_args ? 1 : 0];
  const bool is_first = &previous == &level.start;
  const char* end = json::skip_space(is_first ? at + 1 : at);
  std::string_view name;  // With its quotes.
  if (*end == '}') {
    ++end;
  } else {
    if (!is_first && *end++ != ',') return nullptr;
    const char* quote = json::skip_space(end);
    if (*quote != '"' || (end = json::skip_string(quote)) == nullptr) return nullptr;
    name = {quote, end};
    if (*(end = json::skip_space(end)) != ':') return nullptr;
    end = json::skip_space(end + 1);
  }
  const std::string_view text(at, end);
  const auto found = level.known.find(text);
  Gap* gap = found != level.known.end() ? found->second : &level.unknown;
  if (gap == &level.unknown) {
    if (text.size() <= gap->text.size() && gaps_.size() < kMostGaps) {
      gap = &gaps_.emplace_back();
      gap->mask = (uint64_t{1} << text.copy(gap->text.data(), text.size())) - 1;
      level.known[{gap->text.data(), text.size()}] = gap;
    }
    gap->size = static_cast<uint32_t>(text.size());
    gap->key = name.empty() ? Key::kClose
               : in_args    ? key_named(json::to_text(name), kArgumentKeys)
                            : key_named(json::to_text(name), kEventKeys);
  }
  if (gap != &level.unknown) {
    std::shift_right(previous.successors.begin(), previous.successors.end(), 1);
    previous.successors.front() = gap;
  }
  return gap;
}

template <bool kInArgs>
const char* Scanner::scan_object(const char* at) {
  for (Gap* gap = &levels_[kInArgs ? 1 : 0].start;;) {
    const simd::Bytes first = simd::load(at);
    const auto is_next = [at, first](const Gap* guess) {
      if (guess == nullptr) return false;
      const char* text = guess->text.data();
      uint64_t different = simd::bits(first == simd::load(text)) ^ 0xffffU;
      if (guess->size > 16) {
        different |= uint64_t{simd::bits(simd::load(at + 16) != simd::load(text + 16))} << 16U |
                     uint64_t{simd::bits(simd::load(at + 32) != simd::load(text + 32))} << 32U;
      }
      return (different & guess->mask) == 0;
    };
    if (is_next(gap->successors[0])) [[likely]] {
      gap = gap->successors[0];
    } else if (is_next(gap->successors[1])) {
      gap = gap->successors[1];
    } else if (is_next(gap->successors[2])) {
      gap = gap->successors[2];
    } else if ((gap = learn(*gap, at, kInArgs)) == nullptr) {
      return nullptr;
    }
    at += gap->size;
    if (gap->key == Key::kClose) return at;
    if (*at <= ' ') [[unlikely]] {
      at = json::skip_space(at);
    }
    const char* value = at;
    if (*at == '"') {
      at = json::skip_plain(at + 1);
      if (*at != '"') [[unlikely]] {
        has_escapes_ = true;
        at = json::skip_rest_of_string(at);
      } else {
        ++at;
      }
    } else if (!kInArgs && gap->key == Key::kArgs && *at == '{') {
      at = scan_object<true>(at);
    } else {
      at = json::skip_value(at, kInArgs ? 2 : 1, has_huge_integer_);
    }
    if (at == nullptr) return nullptr;
    values_[static_cast<size_t>(gap->key)] = {value, at};
    present_ |= 1U << static_cast<size_t>(gap->key);
  }
}

const char* Scanner::scan(const char* at) {
  present_ = 0;
  has_huge_integer_ = has_escapes_ = false;
  return scan_object<false>(at);
}

}  // namespace opscope::kineto
