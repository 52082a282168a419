#include <fmt/format.h>

#include "findings/finding.h"
#include "model/shell.h"

namespace opscope::findings {
namespace {

std::string shell_option(std::string_view name, std::string_view value) {
  return fmt::format(" --{}{}{}", name, value.starts_with('-') ? '=' : ' ', shell_word(value));
}

}  // namespace

std::string view_options(const analysis::ReportOptions& chosen, std::string_view view,
                         const std::optional<std::string>& module) {
  std::string options = fmt::format("--view {}", view);
  if (const auto [first, end] = chosen.steps; chosen.steps != StepFilter()) {
    options += fmt::format(" --steps {}:{}", first, end == UINT64_MAX ? "" : std::to_string(end));
  }
  if (chosen.kind) options += shell_option("kind", *chosen.kind);
  if (chosen.raw) options += " --raw";
  if (module) options += shell_option("module", *module);
  return options;
}

}  // namespace opscope::findings
