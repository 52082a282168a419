// Reads the sampled stacks of a process as its user would: their own functions, with libraries
// folded into the call. A frame is named by the stack that ends in it.
#pragma once

#include <string>
#include <vector>

#include "model/process.h"

namespace opscope {

inline const PythonFunction& function_of(const Process& process, StackIndex frame) {
  return process.functions[process.stacks[frame].function];
}

/// No recorder writes a stack deeper than a reader can afford, but a forged file may.
void cut_deep_stacks(Process& process);

/// Outermost first.
std::vector<StackIndex> all_frames(const Process& process, StackIndex stack);

/// The user's frames. Where there are none, the library's function that the thread was started for.
std::vector<StackIndex> shown_frames(const Process& process, StackIndex stack);

/// Whether the function is torch's way into a module, backward, an optimizer or a DataLoader.
bool enters_torch(const PythonFunction& function);
/// Whether it only starts or schedules the code that a thread or a process is for.
bool is_launcher(const PythonFunction& function);

/// The shown frames on either side of the modules and phases that a sample lies in.
struct SplitStack {
  std::vector<StackIndex> outer;  // They called the outermost.
  std::vector<StackIndex> inner;  // The innermost has called them. Without a module's own forward.
};
SplitStack split_at_torch(const Process& process, StackIndex stack);

/// The name under which the function's file is imported, without its submodules: "torch".
std::string package_of(const PythonFunction& function);

/// "/home/me/train.py:88". Empty for a function that stands for frames which are not known.
std::string source_of(const PythonFunction& function, uint32_t line);
/// "train.py:88".
std::string without_folder(std::string_view source);
/// "save (train.py:88)".
std::string frame_label(const PythonFunction& function, uint32_t line);
inline std::string function_label(const PythonFunction& function) {
  return frame_label(function, function.first_line);
}

/// The user's frames and the innermost, outermost first.
std::vector<std::string> frame_labels(const Process& process, StackIndex stack);

/// "MainThread", or as its program named it.
std::string python_thread_name(const Process& process, uint32_t thread);

}  // namespace opscope
