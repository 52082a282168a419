// The Python files, functions and stacks that a recording defines.
#pragma once

#include "format/codec.h"
#include "model/process.h"

namespace opscope::native {

class PythonDefinitions {
 public:
  /// False if the record is none of these. Once one is missing, the later ones of its type are
  /// dropped, and the samples that need them count as unnamed.
  bool add(const format::DecodedRecord& record, Process& process);
  static void finish(Process& process);

 private:
  std::vector<PythonFunction> files_ = {{}};  // Without a name or a line.
};

}  // namespace opscope::native
