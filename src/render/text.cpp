#include "render/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "render/cell.h"

namespace opscope::render {
namespace {

using views::Row;
using views::Table;
using views::Unit;

constexpr size_t kGap = 2;
constexpr size_t kBarWidth = 10;
constexpr size_t kComfortableText = 38;  // Other columns go before a text gets shorter than this.
constexpr size_t kShortestText = 8;
constexpr size_t kLongestText = 160;  // One long name must not pad every row.

constexpr std::string_view kBold = "1";
constexpr std::string_view kDim = "2";
constexpr std::string_view kRed = "31";
constexpr std::string_view kYellow = "33";
constexpr std::string_view kCyan = "36";

std::string paint(std::string_view text, std::string_view style, const Terminal& terminal) {
  if (!terminal.color || style.empty() || text.empty()) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", style, text);
}

/// Lines after the first hang under the text that follows `lead`.
std::string paragraph(std::string_view lead, std::string_view text, std::string_view style,
                      const Terminal& terminal) {
  const size_t width =
      terminal.columns > lead.size() + kShortestText ? terminal.columns - lead.size() : 0;
  std::string out;
  for (const std::string& line : wrap(printable(text), width)) {
    out += out.empty() ? paint(lead, style, terminal) : std::string(lead.size(), ' ');
    out += paint(line, style, terminal) + "\n";
  }
  return out;
}

std::string bar(double share) {
  constexpr std::array kEighths = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto eighths =
      static_cast<size_t>(std::lround(std::clamp(share, 0.0, 1.0) * kBarWidth * 8));
  std::string out;
  for (size_t i = 0; i < eighths / 8; ++i) out += "█";
  return out + kEighths.at(eighths % 8);
}

class Grid {
 public:
  Grid(const Table& table, const Terminal& terminal) : table_(table), terminal_(terminal) {
    for (const size_t index : titled_columns(table)) {
      Shown shown{index, display_width(table.columns[index].title)};
      for (const Row& row : table.rows) {
        if (row.is_routine) continue;
        const size_t extra = shown_.empty() ? row.depth + mark(row).size() : 0;
        shown.width = std::max(shown.width, display_width(cell_text(table, row, index)) + extra);
      }
      shown.width = std::min(shown.width, kLongestText);
      shown_.push_back(shown);
      if (table.columns[index].has_bar) bar_column_ = index;
    }
    if (terminal.columns != 0) fit();
  }

  [[nodiscard]] std::string render() const {
    std::string out;
    std::string titles;
    for (const Shown& shown : shown_) titles += place(shown, column(shown).title, "");
    out += paint(trimmed(titles), kBold, terminal_) + "\n";
    for (const Row& row : table_.rows) {
      if (row.is_routine) continue;
      out += line(row);
      for (const std::string& detail : row.details)
        out += paragraph("    ", detail, kDim, terminal_);
    }
    return out;
  }

 private:
  struct Shown {
    size_t index;
    size_t width;
  };

  [[nodiscard]] const views::Column& column(const Shown& shown) const {
    return table_.columns[shown.index];
  }

  [[nodiscard]] std::string_view mark(const Row& row) const {
    return row.is_leaf && !terminal_.color ? " *" : "";
  }

  [[nodiscard]] size_t width(size_t longest_text) const {
    size_t total = bar_column_ ? kBarWidth + kGap : 0;
    for (const Shown& shown : shown_) total += std::min(shown.width, longest_text) + kGap;
    return total - kGap;
  }

  void fit() {
    while (width(kComfortableText) > terminal_.columns) {
      const auto least = std::max_element(shown_.begin(), shown_.end(), [&](auto& a, auto& b) {
        return column(a).dispensable < column(b).dispensable;
      });
      if (bar_column_ && column(*least).dispensable <= 2) {
        bar_column_.reset();
      } else if (column(*least).dispensable > 0) {
        shown_.erase(least);
      } else {
        break;
      }
    }
    size_t longest = kLongestText;
    while (longest > kShortestText && width(longest) > terminal_.columns) --longest;
    for (Shown& shown : shown_) {
      if (column(shown).unit == Unit::kText) shown.width = std::min(shown.width, longest);
    }
    while (shown_.size() > 2 && width(kLongestText) > terminal_.columns) shown_.pop_back();
  }

  [[nodiscard]] std::string place(const Shown& shown, const std::string& text,
                                  std::string_view style) const {
    const std::string padding(shown.width - std::min(shown.width, display_width(text)), ' ');
    const std::string painted = paint(text, style, terminal_);
    return (column(shown).unit == Unit::kText ? painted + padding : padding + painted) +
           std::string(kGap, ' ');
  }

  [[nodiscard]] std::string line(const Row& row) const {
    std::string out;
    for (const Shown& shown : shown_) {
      std::string text = cell_text(table_, row, shown.index);
      if (out.empty()) {
        const std::string indent(std::min(row.depth, shown.width / 3), ' ');
        const size_t room = shown.width - std::min(shown.width, indent.size() + mark(row).size());
        text = fmt::format("{}{}{}", indent, terminal_.columns != 0 ? shorten(text, room) : text,
                           mark(row));
      } else if (terminal_.columns != 0) {
        text = shorten(text, shown.width);
      }
      out += place(shown, text, out.empty() && row.is_leaf ? kRed : "");
    }
    if (bar_column_) out += paint(bar(row.cells[*bar_column_].number()), kCyan, terminal_);
    return trimmed(out) + "\n";
  }

  static std::string trimmed(const std::string& text) {
    return text.substr(0, text.find_last_not_of(' ') + 1);
  }

  const Table& table_;
  const Terminal& terminal_;
  std::vector<Shown> shown_;
  std::optional<size_t> bar_column_;
};

/// Options at its end are not wrapped, so that they can be pasted.
std::string advice_text(std::string_view advice, const Terminal& terminal) {
  constexpr std::string_view kIndent = "   ";
  const size_t options = advice.find(" --view ");
  if (options == advice.npos || kIndent.size() + display_width(advice) <= terminal.columns ||
      terminal.columns == 0) {
    return paragraph(kIndent, advice, kDim, terminal);
  }
  return paragraph(kIndent, advice.substr(0, options), kDim, terminal) + std::string(kIndent) +
         paint(printable(advice.substr(options + 1)), kDim, terminal) + "\n";
}

/// For a table without titled columns, whose rows are sentences.
std::string numbered_list(const Table& table, const Terminal& terminal) {
  std::string out;
  size_t number = 0;
  for (const Row& row : table.rows) {
    if (row.is_routine) continue;
    out += paragraph(fmt::format("{}. ", ++number), row.label, "", terminal);
    for (const std::string& detail : row.details) out += advice_text(detail, terminal);
  }
  return out;
}

std::string table_text(const Table& table, const Terminal& terminal) {
  if (!has_rows_for_people(table) && table.notes.empty()) return "";
  std::string out = "\n";
  if (!table.title.empty()) out += paragraph("", table.title, kBold, terminal);
  if (!table.preface.empty()) out += paragraph("", table.preface, "", terminal);
  if (has_rows_for_people(table)) {
    out += titled_columns(table).empty() ? numbered_list(table, terminal)
                                         : Grid(table, terminal).render();
  }
  for (const std::string& note : table.notes) out += paragraph("", note, "", terminal);
  return out;
}

}  // namespace

std::string to_text_warnings(const views::Report& report, const Terminal& terminal) {
  std::string out;
  for (const std::string& warning : report.warnings) {
    out += paragraph("Warning: ", warning, kYellow, terminal);
  }
  if (!report.lost.empty()) out += paragraph("", describe_losses(report), kYellow, terminal);
  return out;
}

std::string to_text(const Table& table, const Terminal& terminal) {
  return table_text(table, terminal).erase(0, 1);
}

std::string to_text_remarks(const views::Report& report, const Terminal& terminal) {
  return paragraph("", report.headline, "", terminal) + to_text_warnings(report, terminal);
}

std::string to_text(const views::Report& report, const Terminal& terminal) {
  std::string out =
      paragraph("", report.headline, "", terminal) + table_text(report.table, terminal);
  for (const Table& excerpt : report.excerpts) out += table_text(excerpt, terminal);
  const std::string warnings = to_text_warnings(report, terminal);
  return warnings.empty() ? out : out + "\n" + warnings;
}

}  // namespace opscope::render
