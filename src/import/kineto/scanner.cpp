#include "import/kineto/scanner.h"

#include <algorithm>
#include <span>

#include "io/json.h"
#include "model/chrome_format.h"

namespace opscope::kineto {
namespace {

constexpr size_t kMostSeparators = 4096;

using NamedKey = std::pair<std::string_view, JsonKey>;

constexpr auto kEventKeys = std::to_array<NamedKey>({
    {"ph", JsonKey::kPhase},
    {"cat", JsonKey::kCategory},
    {"name", JsonKey::kName},
    {"pid", JsonKey::kPid},
    {"tid", JsonKey::kTid},
    {"ts", JsonKey::kTime},
    {"dur", JsonKey::kDuration},
    {"id", JsonKey::kId},
    {"args", JsonKey::kArgs},
});

constexpr auto kArgumentKeys = std::to_array<NamedKey>({
    {"Sequence number", JsonKey::kSequence},
    {"Fwd thread id", JsonKey::kForwardThread},
    {"correlation", JsonKey::kCorrelation},
    {"device", JsonKey::kDevice},
    {"Device Id", JsonKey::kDevice},
    {"stream", JsonKey::kStream},
    {"bytes", JsonKey::kBytes},
    {"Bytes", JsonKey::kBytes},
    {"size", JsonKey::kBytes},
    {"Addr", JsonKey::kAddress},
    {"Device Type", JsonKey::kDeviceType},
    {"Total Allocated", JsonKey::kTotalBytes},
    {"name", JsonKey::kLabel},
    {chrome::kPayloadKey, JsonKey::kPayload},
    {"Input Dims", JsonKey::kSizes},
    {"Input dims", JsonKey::kSizes},
    {"Input type", JsonKey::kTypes},
    {"Concrete Inputs", JsonKey::kValues},
    {"Call stack", JsonKey::kStack},
});

JsonKey key_named(std::string_view name, std::span<const NamedKey> keys) {
  const auto found =
      std::find_if(keys.begin(), keys.end(), [name](auto& key) { return key.first == name; });
  return found == keys.end() ? JsonKey::kOther : found->second;
}

}  // namespace

// Null if what follows is not JSON.
[[gnu::noinline]] EventScanner::Separator* EventScanner::learn(Separator& previous, const char* at,
                                                               bool in_args) {
  ObjectLayouts& layouts = layouts_[in_args ? 1 : 0];
  const bool is_first = &previous == &layouts.start;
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
  const auto found = layouts.known.find(text);
  Separator* separator = found != layouts.known.end() ? found->second : &layouts.unknown;
  if (separator == &layouts.unknown) {
    if (text.size() <= separator->text.size() && separators_.size() < kMostSeparators) {
      separator = &separators_.emplace_back();
      separator->mask = (uint64_t{1} << text.copy(separator->text.data(), text.size())) - 1;
      layouts.known[{separator->text.data(), text.size()}] = separator;
    }
    separator->size = static_cast<uint32_t>(text.size());
    separator->key = name.empty() ? JsonKey::kClose
                     : in_args    ? key_named(json::to_text(name), kArgumentKeys)
                                  : key_named(json::to_text(name), kEventKeys);
  }
  if (separator != &layouts.unknown) {
    std::shift_right(previous.successors.begin(), previous.successors.end(), 1);
    previous.successors.front() = separator;
  }
  return separator;
}

template <bool kInArgs>
const char* EventScanner::scan_object(const char* at) {
  for (Separator* separator = &layouts_[kInArgs ? 1 : 0].start;;) {
    const simd::Bytes first = simd::load(at);
    const auto is_next = [at, first](const Separator* guess) {
      if (guess == nullptr) return false;
      const char* text = guess->text.data();
      uint64_t different = simd::bits(first == simd::load(text)) ^ 0xffffU;
      if (guess->size > 16) {
        different |= uint64_t{simd::bits(simd::load(at + 16) != simd::load(text + 16))} << 16U |
                     uint64_t{simd::bits(simd::load(at + 32) != simd::load(text + 32))} << 32U;
      }
      return (different & guess->mask) == 0;
    };
    if (is_next(separator->successors[0])) [[likely]] {
      separator = separator->successors[0];
    } else if (is_next(separator->successors[1])) {
      separator = separator->successors[1];
    } else if (is_next(separator->successors[2])) {
      separator = separator->successors[2];
    } else if ((separator = learn(*separator, at, kInArgs)) == nullptr) {
      return nullptr;
    }
    at += separator->size;
    if (separator->key == JsonKey::kClose) return at;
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
    } else if (!kInArgs && separator->key == JsonKey::kArgs && *at == '{') {
      at = scan_object<true>(at);
    } else {
      at = json::skip_value(at, kInArgs ? 2 : 1, has_huge_integer_);
    }
    if (at == nullptr) return nullptr;
    values_[static_cast<size_t>(separator->key)] = {value, at};
    present_ |= 1U << static_cast<size_t>(separator->key);
  }
}

const char* EventScanner::scan(const char* at) {
  present_ = 0;
  has_huge_integer_ = has_escapes_ = false;
  return scan_object<false>(at);
}

}  // namespace opscope::kineto
