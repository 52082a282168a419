#include "import/native/python_code.h"

#include "model/python_stacks.h"

namespace opscope::native {
namespace {

/// An installed package that `python -m` has started is the user's program, and no library.
void mark_main_package(Process& process) {
  std::vector<bool> is_runpy(process.stacks.size());  // From the outermost frame on.
  std::string main_package;
  for (StackIndex frame = 1; frame < process.stacks.size() && main_package.empty(); ++frame) {
    const StackIndex caller = process.stacks[frame].caller;
    if (caller != 0 && !is_runpy[caller]) continue;
    const PythonFunction& function = function_of(process, frame);
    is_runpy[frame] = package_of(function) == "runpy";
    if (caller != 0 && function.name == "<module>" &&
        function.file.find("-packages/") != std::string::npos) {
      main_package = package_of(function);
    }
  }
  if (main_package.empty() || main_package == "torch") return;
  for (PythonFunction& function : process.functions) {
    if (package_of(function) == main_package) function.is_library = false;
  }
}

}  // namespace

bool PythonDefinitions::add(const format::DecodedRecord& record, Process& process) {
  if (record.is(format::ExtensionType::kPythonFile)) {
    const auto [id, is_library] = record.as<format::PythonFileRecord>();
    if (id == files_.size()) files_.push_back({{}, std::string(record.text), 0, is_library != 0});
  } else if (record.is(format::ExtensionType::kPythonFunction)) {
    const auto [id, file, first_line] = record.as<format::PythonFunctionRecord>();
    if (id != process.functions.size() || file >= files_.size()) return true;
    PythonFunction& function = process.functions.emplace_back(files_[file]);
    function.name = record.text;
    function.first_line = static_cast<uint32_t>(first_line);
  } else if (record.is(format::ExtensionType::kPythonStack)) {
    const auto [id, caller, function, line] = record.as<format::PythonStackRecord>();
    if (id != process.stacks.size() || caller >= id || function >= process.functions.size())
      return true;
    process.stacks.push_back({static_cast<StackIndex>(caller), static_cast<uint32_t>(function),
                              static_cast<uint32_t>(line)});
  } else {
    return false;
  }
  return true;
}

void PythonDefinitions::finish(Process& process) {
  for (PythonStack& frame : process.stacks) {
    // A forked worker still has the frames that its parent had.
    const PythonFunction& function = process.functions[frame.function];
    if (function.name.ends_with("_bootstrap") &&
        function.file.ends_with("/multiprocessing/process.py")) {
      frame.caller = 0;
    }
  }
  mark_main_package(process);
  cut_deep_stacks(process);
}

}  // namespace opscope::native
