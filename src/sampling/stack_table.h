// Numbers the stacks of one session, and defines each when it is first seen.
#pragma once

#include <map>
#include <span>
#include <unordered_map>

#include "record/session.h"
#include "sampling/sample.h"

namespace opscope::sampling {

/// Definitions stay in the file whatever `keep` says, so they have a budget. Once half of it is
/// spent, new stacks leave out what libraries call. Once all is, they end where the known ones do.
class StackTable {
 public:
  explicit StackTable(record::Session& session);

  /// Zero for no frames.
  uint32_t id_of(std::span<const Frame> frames);

 private:
  struct Key {
    uint32_t caller;
    Frame frame;

    bool operator==(const Key&) const = default;
  };
  struct KeyHash {
    size_t operator()(const Key& key) const;
  };

  uint32_t define_stack(const Key& key);
  uint32_t define_function(const Function& function);

  record::Session& session_;
  int64_t budget_bytes_;
  int64_t spent_bytes_ = 0;
  std::map<std::string_view, uint32_t> files_;
  std::unordered_map<const Function*, uint32_t> functions_;
  std::unordered_map<Key, uint32_t, KeyHash> stacks_;
};

}  // namespace opscope::sampling
