// Turns the text of a call's arguments and stack into a signature and a source, when it is needed.
#pragma once

#include <memory>

#include "import/kineto/timeline.h"

namespace opscope::kineto {

struct Detail {
  NameIndex source = 0;
  std::shared_ptr<const Signature> signature;
};

class Details {
 public:
  /// May add to the process's names.
  explicit Details(Timeline& timeline) : timeline_(timeline) {}

  /// Of a call. Valid until the next one.
  const Detail& operator[](TextId id);

 private:
  struct Slot {
    TextId id = 0;
    Detail detail;
  };

  Timeline& timeline_;
  std::vector<Slot> slots_ = std::vector<Slot>(size_t{1} << 13U);
};

}  // namespace opscope::kineto
