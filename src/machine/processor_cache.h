// Where measurements of this machine's processor are kept.
#pragma once

#include <filesystem>
#include <istream>
#include <string>

namespace opscope::machine {

/// The lines of /proc/cpuinfo that tell one model from another. Its name alone does not, since a
/// virtual machine may give several generations the same.
std::string processor_identity(std::istream& cpuinfo);

/// A file in opscope's cache that is this processor's own, as machines may share a home folder.
/// Neither it nor its folder need exist.
std::filesystem::path processor_cache_file(const std::string& name);

}  // namespace opscope::machine
