// Finds the line of the user's code that the calling thread is on, without the GIL. A thread that
// is inside an operator is not running Python, so its own frames and their code hold still.
#pragma once

#include <string>
#include <vector>

namespace opscope::cpython {

/// Gives the recorder its source finder. Files whose paths start with one of `skipped` are not the
/// user's.
void install_source_finder(std::vector<std::string> skipped);
/// False before that is installed. Any thread may call it.
bool is_in_skipped_folder(std::string_view path);

}  // namespace opscope::cpython
