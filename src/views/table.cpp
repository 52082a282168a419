#include "views/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <stdexcept>

namespace opscope::views {
namespace {

bool comes_before(const Row& a, const Row& b, size_t column) {
  if (a.stays_last != b.stays_last) return b.stays_last;
  const auto* a_text = std::get_if<std::string>(&a.cells[column].base());
  const auto* b_text = std::get_if<std::string>(&b.cells[column].base());
  if (a_text != nullptr && b_text != nullptr) return *a_text < *b_text;
  return a.cells[column].number() > b.cells[column].number();
}

void append_sorted(std::span<Row> rows, size_t column, std::vector<Row>& out) {
  std::vector<std::span<Row>> subtrees;
  while (!rows.empty()) {
    size_t size = 1;
    while (size < rows.size() && rows[size].depth > rows.front().depth) ++size;
    subtrees.push_back(rows.first(size));
    rows = rows.subspan(size);
  }
  std::stable_sort(subtrees.begin(), subtrees.end(),
                   [column](auto a, auto b) { return comes_before(a.front(), b.front(), column); });
  for (const std::span<Row> subtree : subtrees) {
    out.push_back(std::move(subtree.front()));
    append_sorted(subtree.subspan(1), column, out);
  }
}

}  // namespace

double Value::number() const {
  if (const auto* whole = std::get_if<int64_t>(&base())) return static_cast<double>(*whole);
  if (const auto* flag = std::get_if<bool>(&base())) return *flag ? 1 : 0;
  const auto* real = std::get_if<double>(&base());
  return real != nullptr ? *real : 0;
}

std::string Value::text() const {
  const auto* text = std::get_if<std::string>(&base());
  return text != nullptr ? *text : "";
}

Value field(const Fields& fields, std::string_view key) {
  for (const auto& [name, value] : fields) {
    if (name == key) return value;
  }
  return {};
}

size_t Table::column_index(std::string_view key) const {
  std::vector<std::string_view> known;
  for (size_t i = 0; i < columns.size(); ++i) {
    std::string_view name = columns[i].key;
    if (name == key) return i;
    if (name.ends_with("_ns")) name.remove_suffix(3);
    if (name == key) return i;
    known.push_back(name);
  }
  throw std::invalid_argument(
      fmt::format("unknown sort key '{}': choose from {}", key, fmt::join(known, ", ")));
}

void Table::sort_by(std::string_view key) {
  const size_t column = column_index(key);
  std::vector<Row> sorted;
  sorted.reserve(rows.size());
  append_sorted(rows, column, sorted);
  rows = std::move(sorted);
}

}  // namespace opscope::views
