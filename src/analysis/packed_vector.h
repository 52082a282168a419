// A vector for records that come once a step, of which a run may have millions. A record takes a
// byte or a few for each field, and each distinct text is stored once.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace opscope::analysis {

class PackedRecords {
 public:
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }

  void serialize(auto& archive) { archive(size_, bytes_, offsets_, texts_); }

 protected:
  void put(int64_t number);
  void put(const std::string& text);
  void end_record();

  [[nodiscard]] const char* find_record(size_t index) const;
  [[nodiscard]] int64_t take_number(const char*& at) const;
  [[nodiscard]] const std::string& take_text(const char*& at) const {
    return texts_.at(take_number(at));
  }

 private:
  static constexpr size_t kRecordsPerOffset = 8;

  size_t size_ = 0;
  std::string bytes_;  // Each record is its length and then its fields, all as varints.
  std::vector<size_t> offsets_;
  std::vector<std::string> texts_;
  std::map<std::string, int64_t> text_numbers_;
  std::string open_record_;
};

/// `Record::serialize` lists its fields, which are integers, enums or strings, or arrays of
/// integers.
template <class Record>
class PackedVector : public PackedRecords {
 public:
  void push_back(Record record) {
    auto archive = [this](const auto&... fields) { (this->pack(fields), ...); };
    record.serialize(archive);
    end_record();
  }

  void append(const PackedVector& later) {
    for (size_t i = 0; i < later.size(); ++i) push_back(later[i]);
  }

  Record operator[](size_t index) const {
    const char* at = find_record(index);
    auto archive = [&](auto&... fields) { (this->unpack(at, fields), ...); };
    Record record;
    record.serialize(archive);
    return record;
  }

 private:
  void pack(const auto& field) { put(static_cast<int64_t>(field)); }
  void pack(const std::string& field) { put(field); }
  template <size_t kSize>
  void pack(const std::array<int64_t, kSize>& fields) {
    for (const int64_t field : fields) put(field);
  }

  template <class Integer>
  void unpack(const char*& at, Integer& field) const {
    field = static_cast<Integer>(take_number(at));
  }
  void unpack(const char*& at, std::string& field) const { field = take_text(at); }
  template <size_t kSize>
  void unpack(const char*& at, std::array<int64_t, kSize>& fields) const {
    for (int64_t& field : fields) field = take_number(at);
  }
};

}  // namespace opscope::analysis
