#include "import/native/arguments.h"

#include <algorithm>
#include <charconv>

#include "format/codec.h"

namespace opscope::native {
namespace {

using format::ValueTag;

// In the order of torch's enums, which only grow at their ends since saved models depend on them.
constexpr std::string_view kDtypeNames =
    "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool "
    "qint8 "
    "quint8 qint32 bfloat16 quint4x2 quint2x4 bits1x8 bits2x4 bits4x2 bits8 bits16 float8_e5m2 "
    "float8_e4m3fn float8_e5m2fnuz float8_e4m3fnuz uint16 uint32 uint64 uint1 uint2 uint3 uint4 "
    "uint5 uint6 uint7 int1 int2 int3 int4 int5 int6 int7 float8_e8m0fnu float4_e2m1fn_x2";
constexpr std::string_view kLayoutNames =
    "strided sparse_coo sparse_csr _mkldnn sparse_csc sparse_bsr sparse_bsc jagged";
constexpr std::string_view kMemoryFormatNames =
    "contiguous_format preserve_format channels_last channels_last_3d";
constexpr int kDeepestList = 4;

std::string_view take_until(char separator, std::string_view& text) {
  const std::string_view piece = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), piece.size() + 1));
  return piece;
}

std::string enum_name(std::string_view names, int64_t number) {
  for (int64_t i = 0; !names.empty(); ++i) {
    const std::string_view name = take_until(' ', names);
    if (i == number) return std::string(name);
  }
  return "#" + std::to_string(number);
}

std::string integer_text(int64_t number, char mark) {
  if (mark == format::kDtypeMark) return enum_name(kDtypeNames, number);
  if (mark == format::kLayoutMark) return enum_name(kLayoutNames, number);
  return mark == format::kMemoryFormatMark ? enum_name(kMemoryFormatNames, number)
                                           : std::to_string(number);
}

std::string real_text(double number) {
  std::array<char, 32> digits{};
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  return text.find_first_of(".ein") == std::string::npos ? text + ".0" : text;
}

std::string argument_text(const Argument& argument) {
  if (argument.kind != Argument::Kind::kTensor) return argument.value;
  std::string sizes;
  for (const int64_t size : argument.tensors.front().sizes) {
    sizes += (sizes.empty() ? "" : ", ") + (size < 0 ? "*" : std::to_string(size));
  }
  return argument.tensors.front().dtype + "[" + sizes + "]";
}

class ArgumentDecoder {
 public:
  explicit ArgumentDecoder(std::string_view bytes) : in_(bytes) {}

  /// Nothing at the end.
  std::optional<Argument> next(char mark, int depth = 0) {
    if (in_.at_end() || depth > kDeepestList) return std::nullopt;
    Argument argument;
    const auto tag = static_cast<ValueTag>(number());
    if (tag <= ValueTag::kTrue) {
      argument.value = tag == ValueTag::kNone ? "None" : tag == ValueTag::kTrue ? "True" : "False";
    } else if (tag == ValueTag::kInteger) {
      argument.value = integer_text(format::unzigzag(number()), mark);
    } else if (tag == ValueTag::kReal) {
      argument.value = real_text(std::bit_cast<double>(__builtin_bswap64(number())));
    } else if (tag == ValueTag::kText || tag == ValueTag::kWord) {
      std::string_view text;
      in_.take_text(number(), text);
      argument.value = tag == ValueTag::kWord ? std::string(text) : "'" + std::string(text) + "'";
    } else if (tag == ValueTag::kTensor) {
      read_tensor(argument);
    } else if (tag != ValueTag::kList || !read_list(argument, mark, depth)) {
      knows_all &= tag == ValueTag::kList;
      return std::nullopt;
    }
    return in_.malformed() ? std::nullopt : std::optional(std::move(argument));
  }

  bool knows_all = true;

 private:
  uint64_t number() {
    uint64_t value = 0;
    in_.get_varint(value);
    return value;
  }

  void read_tensor(Argument& argument) {
    argument.kind = Argument::Kind::kTensor;
    TensorType& type = argument.tensors.emplace_back();
    type.dtype = enum_name(kDtypeNames, static_cast<int64_t>(number()));
    for (uint64_t rank = number(); rank > 0 && !in_.malformed(); --rank) {
      type.sizes.push_back(static_cast<int64_t>(number() - 1));
    }
  }

  bool read_list(Argument& argument, char mark, int depth) {
    const uint64_t length = number();
    const uint64_t stored = number();
    std::string text;
    for (uint64_t i = 0; i < stored; ++i) {
      const std::optional<Argument> item = next(mark, depth + 1);
      if (!item) return false;
      if (item->kind == Argument::Kind::kTensor) argument.tensors.push_back(item->tensors.front());
      text += (i == 0 ? "" : ", ") + argument_text(*item);
    }
    if (length > stored) text += ", ... " + std::to_string(length - stored) + " more";
    argument.value = "[" + text + "]";
    if (length != 0 && argument.tensors.size() == length) {
      argument.kind = Argument::Kind::kTensorList;
    } else {
      argument.tensors.clear();
    }
    return true;
  }

  format::RecordDecoder in_;
};

}  // namespace

bool decode_arguments(std::string_view bytes, std::string_view parameters,
                      std::vector<Argument>& arguments) {
  for (ArgumentDecoder decoder(bytes);;) {
    std::string_view name = take_until(',', parameters);
    const char mark = name.empty() ? '\0' : name.back();
    if (mark == format::kDtypeMark || mark == format::kLayoutMark ||
        mark == format::kMemoryFormatMark) {
      name.remove_suffix(1);
    }
    std::optional<Argument> argument = decoder.next(mark);
    if (!argument) return decoder.knows_all;
    argument->name = name;
    arguments.push_back(std::move(*argument));
  }
}

std::string decode_input_shapes(std::string_view bytes) {
  std::string text;
  std::vector<Argument> inputs;
  decode_arguments(bytes, {}, inputs);
  for (const Argument& input : inputs) {
    text += (text.empty() ? "" : ", ") + argument_text(input);
  }
  return text;
}

}  // namespace opscope::native
