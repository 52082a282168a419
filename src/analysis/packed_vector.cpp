#include "analysis/packed_vector.h"

#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

namespace opscope::analysis {

void PackedRecords::put(int64_t number) {
  protozero::add_varint_to_buffer(&open_record_, protozero::encode_zigzag64(number));
}

void PackedRecords::put(const std::string& text) {
  const auto [found, is_new] = text_numbers_.try_emplace(text, texts_.size());
  if (is_new) texts_.push_back(text);
  put(found->second);
}

void PackedRecords::end_record() {
  if (size_++ % kRecordsPerOffset == 0) offsets_.push_back(bytes_.size());
  protozero::add_varint_to_buffer(&bytes_, protozero::encode_zigzag64(std::ssize(open_record_)));
  bytes_ += open_record_;
  open_record_.clear();
}

const char* PackedRecords::find_record(size_t index) const {
  const char* at = bytes_.data() + offsets_.at(index / kRecordsPerOffset);
  for (size_t before = index % kRecordsPerOffset;; --before) {
    const int64_t length = take_number(at);
    if (before == 0) return at;
    at += length;
  }
}

int64_t PackedRecords::take_number(const char*& at) const {
  return protozero::decode_zigzag64(protozero::decode_varint(&at, bytes_.data() + bytes_.size()));
}

}  // namespace opscope::analysis
