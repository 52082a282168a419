// Streams a process that opscope exported from a recording, by its statements. They come in the
// recording's own order, so nothing is stored or attributed anew.
#pragma once

#include "import/kineto/item.h"
#include "import/kineto/statement.h"

namespace opscope::kineto {

class Restater {
 public:
  /// The process has only its file and its offset so far.
  Restater(Process& process, StepFilter filter, Observer& observer)
      : process_(process), filter_(filter), observer_(observer) {}

  /// Takes a kStated item and its statement. A statement that makes no sense is skipped, and
  /// counted.
  void add(const Item& item, std::string_view json);
  /// Counts an event that has lost its statement, or was added.
  void skip() { ++skipped_; }
  void finish();

 private:
  // Each returns false if the statement is not valid.
  bool apply(Definitions& definitions, bool is_admitted);
  bool apply(Description& description, bool is_admitted);
  bool apply(Signature& signature, bool is_admitted);
  bool apply(SignedSpan& signed_span, bool is_admitted);
  bool apply(Slice& slice, bool is_admitted);
  bool apply(Step& step, bool is_admitted);
  bool apply(DeviceWork& work, bool is_admitted);
  bool apply(MemoryChange& change, bool is_admitted);
  bool apply(Compilation& compilation, bool is_admitted);
  bool apply(Inputs& inputs, bool is_admitted);

  [[nodiscard]] bool has_names(std::initializer_list<NameIndex> names) const;
  template <class Placed>
  [[nodiscard]] bool is_placed(const Placed& placed) const;

  Process& process_;
  StepFilter filter_;
  Observer& observer_;
  std::vector<Signature> signatures_ = std::vector<Signature>(kSignatureSlots);
  std::map<std::string, uint64_t> lost_;  // By the recording itself.
  std::vector<std::string> notices_;
  uint64_t skipped_ = 0;
  int64_t stepped_until_ns_ = INT64_MIN;
  bool is_reordered_ = false;
  bool has_begun_ = false;
};

}  // namespace opscope::kineto
