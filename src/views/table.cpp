#include "views/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <stdexcept>

namespace opscope::views {
namespace {

using NumberOf = double (*)(const JsonValue&);

double shown_number(const JsonValue& value) { return value.number(); }

double measured_number(const JsonValue& value) {
  const auto* time = std::get_if<NetTime>(&value.base());
  return time != nullptr ? static_cast<double>(time->measured_ns) : value.number();
}

bool comes_before(const JsonValue& a, const JsonValue& b, NumberOf number) {
  const auto* a_text = std::get_if<std::string>(&a.base());
  const auto* b_text = std::get_if<std::string>(&b.base());
  return a_text != nullptr && b_text != nullptr ? *a_text < *b_text : number(a) > number(b);
}

std::vector<size_t> sorted_order(const std::vector<Row>& rows, size_t column, NumberOf number) {
  const size_t top = rows.size();  // Stands for the parent of the outermost rows.
  std::vector<std::vector<size_t>> children(top + 1);
  std::vector<size_t> stack;
  for (size_t i = 0; i < rows.size(); ++i) {
    while (!stack.empty() && rows[stack.back()].depth >= rows[i].depth) stack.pop_back();
    children[stack.empty() ? top : stack.back()].push_back(i);
    stack.push_back(i);
  }
  for (std::vector<size_t>& siblings : children) {
    std::stable_sort(siblings.begin(), siblings.end(), [&](size_t a, size_t b) {
      if (rows[a].stays_last != rows[b].stays_last) return rows[b].stays_last;
      return comes_before(rows[a].cells[column], rows[b].cells[column], number);
    });
  }
  std::vector<size_t> order;
  for (stack = {top}; !stack.empty();) {
    const size_t next = stack.back();
    stack.pop_back();
    if (next != top) order.push_back(next);
    stack.insert(stack.end(), children[next].rbegin(), children[next].rend());
  }
  return order;
}

LazyList sorted_lazily(const Table& table, const LazyList& rows, size_t column) {
  List keys(rows.size);
  for (size_t i = 0; i < rows.size; ++i) keys[i] = table.row(i).cells[column];
  const auto order = std::make_shared<std::vector<size_t>>(rows.size);
  std::iota(order->begin(), order->end(), 0);
  std::stable_sort(order->begin(), order->end(), [&](size_t a, size_t b) {
    return comes_before(keys[a], keys[b], measured_number);
  });
  return {rows.size, [order, item = rows.item](size_t index) { return item((*order)[index]); }};
}

}  // namespace

double JsonValue::number() const {
  if (const auto* whole = std::get_if<int64_t>(&base())) return static_cast<double>(*whole);
  if (const auto* time = std::get_if<NetTime>(&base())) return static_cast<double>(time->shown_ns);
  if (const auto* flag = std::get_if<bool>(&base())) return *flag ? 1 : 0;
  const auto* real = std::get_if<double>(&base());
  return real != nullptr ? *real : 0;
}

Row Table::row(size_t index) const {
  if (all_rows) return {std::get<List>(all_rows->item(index))};
  return rows[index < measured_order.size() ? measured_order[index] : index];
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
  for (const size_t index : sorted_order(rows, column, shown_number)) {
    sorted.push_back(std::move(rows[index]));
  }
  rows = std::move(sorted);
  measured_order = sorted_order(rows, column, measured_number);
  if (all_rows) all_rows = sorted_lazily(*this, *all_rows, column);
}

}  // namespace opscope::views
