// Turns the text of a call's arguments and stack into a signature and a source, when it is needed.
#pragma once

#include <memory>

#include "import/kineto/event_sorter.h"

namespace opscope::kineto {

struct CallDetails {
  NameIndex source = 0;
  std::shared_ptr<const Signature> signature;
};

class CallDetailsCache {
 public:
  /// May add to the process's names.
  explicit CallDetailsCache(EventSorter& sorter) : sorter_(sorter) {}

  /// Of a call. Valid until the next one.
  const CallDetails& operator[](StringId id);

 private:
  struct CachedDetails {
    StringId id = 0;
    CallDetails detail;
  };

  EventSorter& sorter_;
  std::vector<CachedDetails> slots_ = std::vector<CachedDetails>(size_t{1} << 13U);
};

}  // namespace opscope::kineto
