// What a view answers with, independent of the format it is shown in.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace opscope::views {

struct JsonValue;
using List = std::vector<JsonValue>;
using Fields = std::vector<std::pair<std::string, JsonValue>>;

/// A list that may have millions of items, so each is made only when it is read.
struct LazyList {
  size_t size = 0;
  std::function<JsonValue(size_t)> item;
};

/// A time that programs get as it was measured, and people without the recorder's cost.
struct NetTime {
  int64_t measured_ns = 0;
  int64_t shown_ns = 0;
};

/// The empty one means "not known", which is never shown as zero.
struct JsonValue : std::variant<std::monostate, bool, int64_t, double, NetTime, std::string, List,
                                Fields, LazyList> {
  using variant::variant;
  JsonValue(uint64_t count) : variant(static_cast<int64_t>(count)) {}  // NOLINT(*-explicit-*)
  template <class Known>
  JsonValue(const std::optional<Known>& known)  // NOLINT(*-explicit-*)
      : JsonValue(known ? JsonValue(*known) : JsonValue()) {}

  [[nodiscard]] const variant& base() const { return *this; }
  [[nodiscard]] bool is_null() const { return index() == 0; }
  [[nodiscard]] bool is_nested() const { return index() > 5; }
  /// As people are shown it. Zero unless it is a number.
  [[nodiscard]] double number() const;
};

/// The empty value unless it is `known`.
inline JsonValue known_if(bool known, JsonValue value) {
  return known ? std::move(value) : JsonValue();
}

enum class Unit : uint8_t { kText, kCount, kNs, kShare, kDecimal, kBytes, kFlops, kFlopRate };

struct Column {
  std::string key;
  std::string title = {};  // Empty for one that only JSON and CSV hold.
  Unit unit = Unit::kText;
  /// A narrow terminal drops columns, the highest number first. Zero always stays.
  int dispensable = 0;
  bool has_bar = false;
  bool shows_last_segment = false;  // Of a module's path, where that alone names it.
};

struct Row {
  List cells;
  std::string label = {};  // Shown to people in place of the first titled column.
  size_t depth = 0;
  bool is_leaf = false;
  bool stays_last = false;
  std::vector<std::string> details = {};  // Lines shown to people under the row.
  bool is_routine = false;  // Text and notebooks leave it out, and the table's notes say so.
  int64_t weight = 0;       // A page that lacks room leaves out the lightest, and then the last.
};

struct Table {
  std::string title = {};
  std::vector<Column> columns;
  std::vector<Row> rows = {};  // A tree's rows are in preorder.
  /// Of a table with a row for each step: every row's cells. Then `rows` are only those for people.
  std::optional<LazyList> all_rows = {};
  std::vector<std::string> notes = {};
  std::string preface = {};  // A sentence between the title and the rows.
  std::string key = {};      // Of an excerpt whose rows JSON holds too.
  /// Once it is sorted: the positions of `rows` as measured times would order them.
  std::vector<size_t> measured_order = {};

  // The rows that JSON and CSV hold.
  [[nodiscard]] size_t size() const { return all_rows ? all_rows->size : rows.size(); }
  [[nodiscard]] Row row(size_t index) const;

  /// `key` may leave out a unit suffix: "total" finds "total_ns". Throws std::invalid_argument.
  [[nodiscard]] size_t column_index(std::string_view key) const;
  /// Numbers descend and texts ascend. A tree's siblings are sorted, each with its subtree.
  void sort_by(std::string_view key);
};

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
