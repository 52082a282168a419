// Keeps a sampler running while a session wants one. Use it under the GIL.
#pragma once

#include <cstdint>
#include <string>

namespace opscope::cpython {

/// Call once a session has started or stopped. If this Python cannot be sampled, it adds a notice.
void update_sampling();
/// Call before a session stops.
void flush_samples();

/// For the end of the process. It stops every session and the sampler, and lets go of the GIL
/// meanwhile. A thread that began to wait for it now would get it only once Python is shutting
/// down, which aborts the process if that thread is one of Gloo's.
void stop_all_sessions();

/// An empty name says that the thread has ended.
void set_thread_name(uint32_t os_thread, std::string name);

}  // namespace opscope::cpython
