// What another thread's code objects stand for, read without the GIL. A code object may be freed at
// any time and its address used again, so each entry is checked against memory when it is used.
// Checking is most of what a sample costs. So a function in a file, once it has lived for some
// samples, is checked again only after a quarter as many.
#pragma once

#include <set>
#include <unordered_map>

#include "adapters/cpython/process_memory.h"
#include "sampling/sample.h"

namespace opscope::cpython {

/// A frame as it was copied. Nothing says yet that its code exists.
struct RawFrame {
  Address code;
  int64_t offset;  // Of its instruction, in bytes. Just below zero before the first.
};

class CodeTable {
 public:
  /// Files in `standard_library`, which ends in a slash, are not the user's.
  explicit CodeTable(std::string standard_library)
      : standard_library_(std::move(standard_library)) {}

  /// Appends a frame for each. False if one of them is not a frame after all.
  bool resolve(std::span<const RawFrame> raw, std::vector<sampling::Frame>& frames);

 private:
  struct LineRange {
    int64_t end_offset;
    uint32_t line;
  };

  struct Code {
    const sampling::Function* function = nullptr;
    int64_t instruction_bytes = 0;
    std::vector<LineRange> lines;
    // What tells it from a later one at its address.
    std::vector<iovec> ranges;
    std::string expected;
    // These count calls of resolve().
    uint64_t loaded_in = 0;
    uint64_t trusted_until = 0;
    bool is_lasting = false;  // A function in a file, which as a rule stays.

    void expect(Address address, const void* bytes, size_t size);
  };

  void forget_changed(std::span<const RawFrame> raw);
  /// Null if there is no code object at the address.
  const Code* find(Address address);
  bool load(Address address, Code& code);
  static std::vector<LineRange> decode_lines(std::string_view table, int64_t line);
  [[nodiscard]] bool is_library(std::string_view file) const;

  std::string standard_library_;
  std::set<sampling::Function> functions_;
  std::unordered_map<Address, Code> codes_;
  uint64_t calls_ = 0;
  // Of the call at hand.
  std::vector<std::pair<Address, const Code*>> checked_;
  std::vector<iovec> ranges_;
  std::string actual_;
};

}  // namespace opscope::cpython
