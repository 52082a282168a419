// Prepares the folder that a recording goes into.
#pragma once

#include <filesystem>

namespace opscope::record {

/// Creates the folder, or a new one named after the time if `wanted` is empty, and checks that it
/// takes files. One that exists is refused unless it is empty or `force` is set; `force` removes
/// the traces in it and nothing else. Throws std::system_error, with EEXIST for a refusal.
std::filesystem::path prepare_folder(const std::filesystem::path& wanted, bool force);

}  // namespace opscope::record
