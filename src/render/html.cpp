#include "render/html.h"

#include <fmt/format.h>

#include "render/cell.h"
#include "render/terminal.h"

namespace opscope::render {
namespace {

std::string escape(std::string_view text) {
  std::string out;
  for (const char letter : printable(text)) {
    const bool special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    out += special ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return out;
}

std::string paragraph(std::string_view text) { return fmt::format("<p>{}</p>\n", escape(text)); }

std::string details(const views::Row& row) {
  std::string out;
  for (const std::string& detail : row.details)
    out += fmt::format("<br><small>{}</small>", escape(detail));
  return out;
}

std::string grid(const views::Table& table, const std::vector<size_t>& columns) {
  const auto align = [&](size_t column) {
    return table.columns[column].unit == views::Unit::kText ? "left" : "right";
  };
  std::string out = "<table>\n<tr>";
  for (const size_t column : columns) {
    out += fmt::format(R"(<th style="text-align:{}">{}</th>)", align(column),
                       escape(table.columns[column].title));
  }
  for (const views::Row& row : table.rows) {
    if (row.is_routine) continue;
    out += "</tr>\n<tr>";
    for (const size_t column : columns) {
      const bool first = column == columns.front();
      out += fmt::format(R"(<td style="text-align:{};padding-left:{}.5em">{}{}</td>)",
                         align(column), first ? row.depth : 0,
                         escape(cell_text(table, row, column)), first ? details(row) : "");
    }
  }
  return out + "</tr>\n</table>\n";
}

std::string table_html(const views::Table& table) {
  if (!has_rows_for_people(table) && table.notes.empty()) return "";
  std::string out = table.title.empty() ? "" : fmt::format("<h4>{}</h4>\n", escape(table.title));
  if (!table.preface.empty()) out += paragraph(table.preface);
  if (const std::vector<size_t> columns = titled_columns(table); !columns.empty()) {
    if (has_rows_for_people(table)) out += grid(table, columns);
  } else {
    out += "<ol>\n";
    for (const views::Row& row : table.rows) {
      out += fmt::format("<li>{}{}</li>\n", escape(row.label), details(row));
    }
    out += "</ol>\n";
  }
  for (const std::string& note : table.notes) out += paragraph(note);
  return out;
}

}  // namespace

std::string to_html(const views::Report& report) {
  std::string out = paragraph(report.headline) + table_html(report.table);
  for (const views::Table& excerpt : report.excerpts) out += table_html(excerpt);
  for (const std::string& warning : report.warnings) out += paragraph("Warning: " + warning);
  return report.lost.empty() ? out : out + paragraph(describe_losses(report));
}

}  // namespace opscope::render
