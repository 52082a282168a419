// What did my change do? Compares a typical step of two recordings.
#pragma once

#include <filesystem>
#include <span>

#include "views/view.h"

namespace opscope::views {

/// Uses the query's `steps` and `sort`. Throws as make_report does.
Report make_diff(std::span<const std::filesystem::path> before,
                 std::span<const std::filesystem::path> after, const Query& query = {});

/// What the significant changes add to a step, as a share of one before: the diff's fact
/// "slowdown". A machine that is slower at everything adds nothing.
double slowdown_of(const Report& diff);

}  // namespace opscope::views
