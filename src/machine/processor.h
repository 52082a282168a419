// Which processor a machine has.
#pragma once

#include <istream>
#include <string>

namespace opscope::machine {

struct Processor {
  std::string name;  // A virtual machine may give several generations the same. ARM has none.
  /// The vendor and its numbers, such as "AuthenticAMD 26 2", which tell those apart.
  std::string model;
};

/// Takes the text of /proc/cpuinfo.
Processor read_processor(std::istream& cpuinfo);
const Processor& this_processor();

}  // namespace opscope::machine
