#include "format/mapping.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <utility>

namespace opscope::format {

/// The handler reads these without a lock, so they are reused and never freed. `begin` is stored
/// last and cleared first.
struct Mapping::Slot {
  std::atomic<bool> is_taken = true;
  std::atomic<uint8_t*> begin = nullptr;
  std::atomic<uint8_t*> end = nullptr;
  std::atomic<std::atomic<bool>*> has_faulted = nullptr;
  Slot* next = nullptr;
};

namespace {

std::atomic<Mapping::Slot*> g_slots = nullptr;
std::atomic<size_t> g_mappings = 0;

Mapping::Slot* take_slot() {
  for (Mapping::Slot* slot = g_slots; slot != nullptr; slot = slot->next) {
    if (!slot->is_taken.exchange(true)) return slot;
  }
  auto* slot = new Mapping::Slot{.next = g_slots};
  while (!g_slots.compare_exchange_weak(slot->next, slot)) {
  }
  return slot;
}

// Not mmap(), which allocators, MPI and sanitizers replace with code that a handler must not run.
bool replace_pages(uint8_t* begin, const uint8_t* end) {
  return syscall(SYS_mmap, begin, end - begin, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0L) != -1;
}

/// The pages before `address` stay mapped, so that what is left of a chunk can still be sealed.
bool repair(uint8_t* address) {
  for (const Mapping::Slot* slot = g_slots; slot != nullptr; slot = slot->next) {
    uint8_t* begin = slot->begin;
    const uint8_t* end = slot->end;
    if (begin == nullptr || address < begin || address >= end || slot->begin != begin) continue;
    *slot->has_faulted = true;
    return replace_pages(address - (address - begin) % getpagesize(), end);
  }
  return false;
}

/// Does what the kernel would have done under `action`.
void deliver(const struct sigaction& action, siginfo_t* info, void* context) {
  const bool is_fault = info->si_code > 0 && info->si_code != BUS_MCEERR_AO;
  if (action.sa_handler == SIG_IGN && !is_fault) return;
  const bool has_handler = action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
  if (!has_handler || (action.sa_flags & SA_RESETHAND) != 0) std::signal(SIGBUS, SIG_DFL);
  if (!has_handler) {
    if (!is_fault) std::raise(SIGBUS);  // A fault comes again by itself.
  } else if ((action.sa_flags & SA_SIGINFO) != 0) {
    action.sa_sigaction(SIGBUS, info, context);
  } else {
    action.sa_handler(SIGBUS);
  }
}

// A handler of the program's, such as faulthandler's, remembers the one that it replaced and passes
// signals on to it. With a single handler here, which in turn stood in front of that one, a signal
// would go round for ever. So there is a function of its own for each action that was replaced.
constexpr size_t kMostActions = 32;
std::array<struct sigaction, kMostActions> g_replaced;
size_t g_replaced_count = 0;
std::atomic<bool> g_is_installing = false;

template <size_t kNumber>
void handle_sigbus(int /*signal*/, siginfo_t* info, void* context) {
  const int program_errno = errno;
  const bool is_repaired =
      info->si_code == BUS_ADRERR && repair(static_cast<uint8_t*>(info->si_addr));
  errno = program_errno;
  if (!is_repaired) deliver(g_replaced[kNumber], info, context);
}

constexpr auto kHandlers = []<size_t... kNumbers>(std::index_sequence<kNumbers...>) {
  return std::array{&handle_sigbus<kNumbers>...};
}
(std::make_index_sequence<kMostActions>());

bool read_foreign_action(struct sigaction& action) {
  if (sigaction(SIGBUS, nullptr, &action) != 0) return false;
  for (const auto handler : kHandlers) {
    if (action.sa_sigaction == handler) return false;
  }
  return true;
}

void install_in_front_of(struct sigaction action) {
  size_t number = 0;
  while (number < g_replaced_count && (g_replaced[number].sa_handler != action.sa_handler ||
                                       g_replaced[number].sa_flags != action.sa_flags)) {
    ++number;
  }
  if (number == kMostActions) return;
  if (number == g_replaced_count) g_replaced[g_replaced_count++] = action;
  // The mask and the other flags stay, so that the program's handler runs as it asked to.
  action.sa_sigaction = kHandlers[number];
  action.sa_flags = static_cast<int>((action.sa_flags | SA_SIGINFO) & ~SA_RESETHAND);
  sigaction(SIGBUS, &action, nullptr);
}

}  // namespace

void install_sigbus_handler() noexcept {
  struct sigaction action {};
  if (g_mappings == 0 || !read_foreign_action(action) || g_is_installing.exchange(true)) return;
  if (read_foreign_action(action)) install_in_front_of(action);
  g_is_installing = false;
}

void unblock_sigbus() noexcept {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGBUS);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

void forget_mappings() noexcept {
  g_slots = nullptr;
  g_mappings = 0;
  g_is_installing = false;
}

Mapping::Mapping(int fd, uint64_t offset, size_t size, bool is_writable,
                 std::atomic<bool>& has_faulted)
    : slot_(take_slot()) {
  const size_t slack = offset % static_cast<size_t>(getpagesize());  // Pages may exceed blocks.
  void* pages = mmap(nullptr, size + slack, PROT_READ | (is_writable ? PROT_WRITE : 0), MAP_SHARED,
                     fd, static_cast<off_t>(offset - slack));
  if (pages == MAP_FAILED) return;
  madvise(pages, size + slack, MADV_DONTFORK);
  data_ = static_cast<uint8_t*>(pages) + slack;
  slot_->has_faulted = &has_faulted;
  slot_->end = data_ + size;
  slot_->begin = data_ - slack;
  ++g_mappings;
  install_sigbus_handler();
  unblock_sigbus();
}

Mapping::~Mapping() {
  if (uint8_t* begin = slot_->begin.exchange(nullptr)) {
    munmap(begin, static_cast<size_t>(slot_->end - begin));
    --g_mappings;
  }
  slot_->is_taken = false;
}

void Mapping::populate() const {
#ifdef MADV_POPULATE_WRITE
  madvise(slot_->begin, static_cast<size_t>(slot_->end - slot_->begin), MADV_POPULATE_WRITE);
#endif
}

void Mapping::detach() const { replace_pages(slot_->begin, slot_->end); }

}  // namespace opscope::format
