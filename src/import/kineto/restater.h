// Streams a process that opscope exported from a recording, by its statements. They come in the
// recording's own order, so nothing is stored or attributed anew.
#pragma once

#include "import/kineto/item.h"
#include "import/kineto/statement.h"

namespace opscope::kineto {

class Restater {
 public:
  /// The process has only its file and its offset so far.
  Restater(Process& process, BatchSink& sink) : process_(process), sink_(sink) {}

  /// Takes a kStated item and its statement. A statement that makes no sense is skipped, and
  /// counted.
  void add(const Item& item, std::string_view json);
  /// Counts an event that has lost its statement, or was added.
  void skip() { ++skipped_; }
  void finish();

 private:
  // Each returns false if the statement is not valid.
  bool apply(Definitions& definitions);
  bool apply(Description& description);
  bool apply(Signature& signature);
  bool apply(SignedSpan& signed_span);
  bool apply(StatedSlice& slice);
  bool apply(StatedStep& step);
  bool apply(StatedWork& work);
  bool apply(StatedMemory& change);
  bool apply(Compilation& compilation);
  bool apply(Inputs& inputs);

  bool send(Event event);
  NameIndex add_name(std::string text);
  /// Turns the export's indices into the process's. False if one is not defined.
  [[nodiscard]] bool has_names(std::initializer_list<NameIndex*> names) const;
  template <class Placed>
  [[nodiscard]] bool is_placed(const Placed& placed) const;

  Process& process_;
  BatchSink& sink_;
  Batch out_;
  uint64_t step_ = 0;                   // Of the statement at hand.
  std::vector<NameIndex> names_ = {0};  // The process's, by the export's. Compilations add more.
  int64_t wall_ns_ = 0;
  std::array<std::shared_ptr<const Signature>, kSignatureSlots> signatures_;
  std::map<std::string, uint64_t> lost_;  // By the recording itself.
  std::vector<std::string> notices_;
  uint64_t skipped_ = 0;
  int64_t stepped_until_ns_ = INT64_MIN;
  bool is_reordered_ = false;
  bool has_begun_ = false;
};

}  // namespace opscope::kineto
