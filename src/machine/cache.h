// Where what was built or measured for this machine is kept.
#pragma once

#include <filesystem>
#include <string>

namespace opscope::machine {

/// It need not exist.
std::filesystem::path cache_folder();

/// Makes a file's name this processor's own, as machines may share a home folder.
std::string name_for_this_processor(const std::string& name);

}  // namespace opscope::machine
