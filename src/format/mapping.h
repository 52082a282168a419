// A shared mapping that survives its file. Touching a page that was cut off raises SIGBUS; a
// handler then puts plain memory in its place. Every other SIGBUS goes on to the program's own
// handler.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace opscope::format {

class Mapping {
 public:
  /// `has_faulted` is set once a page has been replaced. Forked children do not inherit a mapping.
  Mapping(int fd, uint64_t offset, size_t size, bool is_writable, std::atomic<bool>& has_faulted);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  /// Null if the file cannot be mapped.
  [[nodiscard]] uint8_t* data() const { return data_; }

  /// One call now, and not a page fault inside some operator's time for every page.
  void populate() const;
  /// From now on, what any thread stores here reaches no file.
  void detach() const;

  struct Slot;

 private:
  uint8_t* data_ = nullptr;
  Slot* slot_ = nullptr;
};

/// Puts the handler in front again, if the program has installed one of its own since. One system
/// call, and none while nothing is mapped.
void install_sigbus_handler() noexcept;

/// Call on each thread that touches a mapping: a fault ends the process if SIGBUS is blocked.
void unblock_sigbus() noexcept;

/// For a forked child, in which the addresses of its parent's mappings are free.
void forget_mappings() noexcept;

}  // namespace opscope::format
