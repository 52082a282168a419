// Turns the records of torch.distributed into events.
#pragma once

#include <map>

#include "format/codec.h"
#include "import/native/recording.h"
#include "model/observer.h"

namespace opscope::native {

inline bool is_collective_record(const format::DecodedRecord& record) {
  using enum format::ExtensionType;
  return record.is(kCollective) || record.is(kCollectiveEnd) || record.is(kCollectiveWait);
}

class CollectiveDecoder {
 public:
  explicit CollectiveDecoder(const Recording& recording);

  /// `last_serial` is that of the reader's signatures.
  void add(const format::DecodedRecord& record, uint32_t thread, int64_t now_ns,
           uint64_t& last_serial, Batch& out);

 private:
  struct Group {
    std::string ranks;
    std::vector<uint64_t> members;
  };

  [[nodiscard]] CollectiveType type_of(const format::CollectiveRecord& record) const;

  const Recording& recording_;
  std::map<std::string, Group> groups_;  // By name.
  std::map<std::array<uint64_t, 5>, std::shared_ptr<const Signature>> signatures_;
};

}  // namespace opscope::native
