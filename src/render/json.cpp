#include "render/json.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace opscope::render {
namespace {

using Json = nlohmann::ordered_json;

Json convert(const views::Value& value) {
  return std::visit(
      []<class Type>(const Type& held) {
        Json json;
        if constexpr (std::is_same_v<Type, views::List>) {
          json = Json::array();
          for (const views::Value& item : held) json.push_back(convert(item));
        } else if constexpr (std::is_same_v<Type, views::Fields>) {
          json = Json::object();
          for (const auto& [key, item] : held) json[key] = convert(item);
        } else if constexpr (!std::is_same_v<Type, std::monostate>) {
          json = held;
        }
        return json;
      },
      value.base());
}

// ASCII only, so that no name can act on the terminal that shows it.
std::string dump(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

std::string json_rows(const views::Table& table) {
  std::string out;
  for (const views::Row& row : table.rows) out += json_row(table, row.cells, out.empty());
  return out;
}

}  // namespace

std::string to_json(const views::Value& value) { return dump(convert(value)); }

std::string json_opening(const std::string& view) {
  return fmt::format(R"({{"view":{},"rows":[)", dump(view));
}

// One row a line: readable, and never the whole table twice in memory.
std::string json_row(const views::Table& table, const views::List& cells, bool is_first) {
  Json object;
  for (size_t i = 0; i < cells.size(); ++i) object[table.columns[i].key] = convert(cells[i]);
  return (is_first ? "\n" : ",\n") + dump(object);
}

std::string json_closing(const views::Report& report) {
  std::string out = fmt::format(
      "\n"
      R"(],"warnings":{},"lost":{},"wall_ns":{},"steps":{},"recorder_share":{})",
      dump(report.warnings), dump(report.lost), report.wall_ns, report.steps,
      dump(report.recorder_share));
  for (const auto& [key, fact] : report.facts) {
    out += fmt::format(",{}:{}", dump(key), to_json(fact));
  }
  for (const views::Table& excerpt : report.excerpts) {
    if (excerpt.key.empty()) continue;
    out += fmt::format(",\n{}:[{}\n]", dump(excerpt.key), json_rows(excerpt));
  }
  return out + "}\n";
}

std::string to_json(const views::Report& report) {
  return json_opening(report.view) + json_rows(report.table) + json_closing(report);
}

}  // namespace opscope::render
