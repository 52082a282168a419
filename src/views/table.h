// What a view answers with, independent of the format it is shown in.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace opscope::views {

struct Value;
using List = std::vector<Value>;
using Fields = std::vector<std::pair<std::string, Value>>;

/// A JSON value. The empty one means "not known", which is never shown as zero.
struct Value : std::variant<std::monostate, bool, int64_t, double, std::string, List, Fields> {
  using variant::variant;
  Value(uint64_t count) : variant(static_cast<int64_t>(count)) {}  // NOLINT(*-explicit-*)

  [[nodiscard]] const variant& base() const { return *this; }
  [[nodiscard]] bool is_null() const { return index() == 0; }
  /// Zero unless it is a number.
  [[nodiscard]] double number() const;
  /// Empty unless it is a text.
  [[nodiscard]] std::string text() const;
};

enum class Unit : uint8_t { kText, kCount, kNs, kShare, kDecimal, kBytes, kFlops, kFlopRate };

struct Column {
  std::string key;
  std::string title = {};  // Empty for one that only JSON and CSV hold.
  Unit unit = Unit::kText;
  /// A narrow terminal drops columns, the highest number first. Zero always stays.
  int dispensable = 0;
  bool has_bar = false;
};

struct Row {
  std::vector<Value> cells;
  std::string label = {};  // Shown to people in place of the first titled column.
  size_t depth = 0;
  bool is_leaf = false;
  bool stays_last = false;
  std::vector<std::string> details = {};  // Lines shown to people under the row.
  bool is_routine = false;  // Only JSON and CSV hold it: people are shown the table's notes.
};

struct Table {
  std::string title = {};
  std::vector<Column> columns;
  std::vector<Row> rows = {};  // A tree's rows are in preorder.
  std::vector<std::string> notes = {};
  std::string key = {};  // Of an excerpt whose rows JSON holds too.

  /// `key` may leave out a unit suffix: "total" finds "total_ns". Throws std::invalid_argument.
  [[nodiscard]] size_t column_index(std::string_view key) const;
  /// Numbers descend and texts ascend. A tree's siblings are sorted, each with its subtree.
  void sort_by(std::string_view key);
};

/// Reads one row by its columns' keys.
struct Cells {
  const Table& table;
  const Row& row;

  [[nodiscard]] const Value& at(std::string_view key) const {
    return row.cells[table.column_index(key)];
  }
  [[nodiscard]] double number(std::string_view key) const { return at(key).number(); }
  [[nodiscard]] std::string text(std::string_view key) const { return at(key).text(); }
};

/// The empty value if there is no such field.
Value field(const Fields& fields, std::string_view key);

/// The empty value unless it is `known`.
inline Value known_if(bool known, Value value) { return known ? std::move(value) : Value(); }

inline Value cell_of(std::optional<uint64_t> number) { return number ? Value(*number) : Value(); }

struct Report {
  std::string view;
  Table table;
  std::vector<Table> excerpts;  // Shown to people after the table.
  std::vector<std::string> warnings;
  std::map<std::string, uint64_t> lost;
  std::string headline;  // The time, steps and processes covered, and the recorder's share.
  int64_t wall_ns = 0;
  uint64_t steps = 0;
  double recorder_share = 0;
  Fields facts;  // What the notes say, as further keys of the JSON.
};

}  // namespace opscope::views
