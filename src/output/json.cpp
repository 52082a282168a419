#include "output/json.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace opscope::output {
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

}  // namespace

std::string to_json(const views::Value& value) { return dump(convert(value)); }

// One row a line: readable, and never the whole table twice in memory.
std::string to_json(const views::Report& report) {
  std::string out = fmt::format(R"({{"view":{},"rows":[)", dump(report.view));
  const views::Table& table = report.table;
  for (const views::Row& row : table.rows) {
    Json object;
    for (size_t i = 0; i < row.cells.size(); ++i)
      object[table.columns[i].key] = convert(row.cells[i]);
    out += (&row == table.rows.data() ? "\n" : ",\n") + dump(object);
  }
  return out + fmt::format(
                   "\n"
                   R"(],"warnings":{},"lost":{},"wall_ns":{},"steps":{},"recorder_share":{}}})"
                   "\n",
                   dump(report.warnings), dump(report.lost), report.wall_ns, report.steps,
                   dump(report.recorder_share));
}

}  // namespace opscope::output
