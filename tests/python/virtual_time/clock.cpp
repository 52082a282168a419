// A virtual clock, for LD_PRELOAD. It is the clock of opscope's extension and of the stand-in for
// CUPTI, and of nothing else in the process. It moves only when a test advances it, when one of
// those two sleeps, and by a microsecond at each reading. So no stall of the machine shows in it.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdint>
#include <cstring>
#include <ctime>
#include <new>
#include <string>

namespace {

constexpr int64_t kSecond = 1'000'000'000;
// Ten years, and so ahead of the real clock: a deadline given to the kernel has not passed already.
constexpr int64_t kStartNs = kSecond * 3600 * 24 * 3650;
constexpr int64_t kPageFaultNs = 2000;

std::atomic<int64_t> g_own_now_ns = kStartNs;
std::atomic<int64_t>* g_now_ns = &g_own_now_ns;
std::atomic<int64_t> g_preempted_ns = 0;
std::atomic<int64_t> g_due_preemption_ns = 0;
std::atomic<int64_t> g_allocation_ns = 0;
std::atomic<int64_t> g_reading_ns = 1000;
std::atomic<int64_t> g_page_faults = 0;
std::atomic<int64_t> g_heap_pages = 0;

bool uses_virtual_clock(void* caller) {
  // Not dladdr(), which takes the loader's lock and searches all of a library's symbols.
  dl_find_object library;
  if (_dl_find_object(caller, &library) != 0) return false;
  const char* path = library.dlfo_link_map->l_name;
  return std::strstr(path, "/opscope/_core.") != nullptr ||
         std::strstr(path, "/stand_in.so") != nullptr;
}

// It prepares chunks whenever it gets a core, and nothing waits for it.
bool is_writing_thread() {
  std::array<char, 16> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  return std::strcmp(name.data(), "opscope-writer") == 0;
}

int64_t spend(int64_t ns) {
  static thread_local const bool is_free = is_writing_thread();
  return *g_now_ns += is_free ? 0 : ns;
}

}  // namespace

#define REAL(function) reinterpret_cast<decltype(&::function)>(dlsym(RTLD_NEXT, #function))

extern "C" {

void virtual_clock_advance(int64_t ns, bool is_preempted) {
  *g_now_ns += ns;
  if (is_preempted) g_preempted_ns += ns;
}

void virtual_clock_touch_mapping(int64_t pages) {
  g_page_faults += pages;
  *g_now_ns += pages * kPageFaultNs;
}

void virtual_clock_grow_heap(int64_t pages) {
  g_heap_pages += pages;
  if (pages > 0) {
    virtual_clock_touch_mapping(pages);
  } else {
    *g_now_ns += -pages * kPageFaultNs / 4;
  }
}

void virtual_clock_end_time_slice(int64_t ns) { g_due_preemption_ns = ns; }

void virtual_clock_set_reading(int64_t ns) { g_reading_ns = ns; }

void virtual_clock_set_allocation(int64_t ns) { g_allocation_ns = ns; }

void virtual_clock_share_with_children() {
  void* page =
      mmap(nullptr, sizeof *g_now_ns, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  g_now_ns = new (page) std::atomic<int64_t>(g_now_ns->load());
}

int clock_gettime(clockid_t clock, timespec* time) noexcept {
  static const auto real = REAL(clock_gettime);
  if (clock == CLOCK_REALTIME || !uses_virtual_clock(__builtin_return_address(0))) {
    return real(clock, time);
  }
  int64_t ns = spend(g_reading_ns);
  if (clock == CLOCK_THREAD_CPUTIME_ID) {
    ns -= g_preempted_ns;
    virtual_clock_advance(g_due_preemption_ns.exchange(0), true);
  }
  *time = {ns / kSecond, ns % kSecond};
  return 0;
}

int nanosleep(const timespec* duration, timespec* left) {
  if (!uses_virtual_clock(__builtin_return_address(0))) return REAL(nanosleep)(duration, left);
  *g_now_ns += duration->tv_sec * kSecond + duration->tv_nsec;
  return 0;
}

int posix_fallocate(int fd, off_t offset, off_t size) {
  spend(g_allocation_ns);
  return REAL(posix_fallocate)(fd, offset, size);
}

// A thread that never seems to block was preempted for all the time that it did not run.
int getrusage(int who, rusage* usage) noexcept {
  const int result = REAL(getrusage)(who, usage);
  if (!uses_virtual_clock(__builtin_return_address(0))) return result;
  usage->ru_nvcsw = 1;
  usage->ru_minflt = g_page_faults;
  return result;
}

void* sbrk(intptr_t increment) noexcept {
  if (!uses_virtual_clock(__builtin_return_address(0))) return REAL(sbrk)(increment);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void*>(g_heap_pages * getpagesize());
}

// The recorder maps new pages only to time their faults.
void* mmap(void* address, size_t bytes, int protection, int flags, int fd, off_t offset) noexcept {
  if (flags == (MAP_PRIVATE | MAP_ANONYMOUS) && uses_virtual_clock(__builtin_return_address(0))) {
    spend(static_cast<int64_t>(bytes) / getpagesize() * kPageFaultNs * g_reading_ns / 1000);
  }
  return REAL(mmap)(address, bytes, protection, flags, fd, offset);
}

int open(const char* path, int flags, ...) {
  if (std::strcmp(path, "/proc/thread-self/schedstat") == 0) {
    const int fd = memfd_create("schedstat", MFD_CLOEXEC);
    const std::string text = "0 " + std::to_string(1 + g_preempted_ns) + " 0";
    return pwrite(fd, text.data(), text.size(), 0) > 0 ? fd : -1;
  }
  // Without the kernel's list of clock sources, the recorder does not read the processor's counter.
  if (std::strstr(path, "/available_clocksource") != nullptr) {
    errno = ENOENT;
    return -1;
  }
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  return openat(AT_FDCWD, path, flags, mode);
}

}  // extern "C"
