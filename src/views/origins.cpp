#include "views/origins.h"

#include <fmt/format.h>

#include <span>

namespace opscope::views {
namespace {

std::string first_few(const std::vector<std::string>& all, size_t most) {
  const std::span shown = std::span(all).first(std::min(all.size(), most));
  return fmt::format("{}{}", fmt::join(shown, ", "),
                     all.size() > most ? fmt::format(" and {} more", all.size() - most) : "");
}

}  // namespace

void add_origin_columns(Table& table) {
  table.columns.insert(table.columns.end(), {{"operators"}, {"modules"}, {"sources"}});
}

void add_origin(const analysis::OriginNames& origin, Row& row) {
  for (const auto* names : {&origin.operators, &origin.modules, &origin.sources}) {
    row.cells.emplace_back(List(names->begin(), names->end()));
  }
  if (origin.modules.empty() && origin.sources.empty()) return;  // Its name says the rest.
  std::vector<std::string> lines;
  lines.reserve(origin.sources.size());
  for (const std::string& source : origin.sources) {
    lines.push_back(source.substr(source.rfind('/') + 1));
  }
  std::string& text = row.details.emplace_back(
      "from " + first_few({origin.operators.begin(), origin.operators.end()}, 6));
  if (!origin.modules.empty()) {
    text += " in " + first_few({origin.modules.begin(), origin.modules.end()}, 3);
  }
  if (!lines.empty()) text += " at " + first_few(lines, 3);
}

}  // namespace opscope::views
