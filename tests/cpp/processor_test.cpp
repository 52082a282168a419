#include "machine/processor.h"

#include <gtest/gtest.h>

#include <sstream>

namespace opscope::machine {
namespace {

Processor processor_in(const std::string& text) {
  std::istringstream cpuinfo(text);
  return read_processor(cpuinfo);
}

TEST(Processor, IsTheFirstCoresNameAndNumbers) {
  const Processor found = processor_in(
      "processor\t: 0\nvendor_id\t: AuthenticAMD\ncpu family\t: 26\nmodel\t\t: 2\n"
      "model name\t: AMD EPYC  \ncpu MHz\t\t: 2600\npower management:\n\n"
      "processor\t: 1\nvendor_id\t: AuthenticAMD\n");
  EXPECT_EQ(found.name, "AMD EPYC");
  EXPECT_EQ(found.model, "AuthenticAMD 26 2");
}

TEST(Processor, HasNumbersButNoNameOnArm) {
  const Processor found = processor_in(
      "processor\t: 0\nCPU implementer\t: 0x41\nCPU variant\t: 0x1\nCPU part\t: 0xd40\n");
  EXPECT_EQ(found.name, "");
  EXPECT_EQ(found.model, "0x41 0xd40");
}

}  // namespace
}  // namespace opscope::machine
