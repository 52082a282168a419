// Prints the rows of an SQL query as they arrive, however many there are.
#pragma once

#include <string>
#include <vector>

#include "render/terminal.h"
#include "views/table.h"

namespace opscope::render {

/// Each function returns what to print next.
class QueryResult {
 public:
  /// `format` is "text", "json" or "csv". A key that repeats gets a number, as "name_2".
  QueryResult(std::string format, const std::vector<std::string>& keys);

  [[nodiscard]] std::vector<std::string> keys() const;
  [[nodiscard]] std::string begin() const;
  std::string add(const views::List& cells);
  /// JSON holds the warnings and losses of `source`.
  std::string end(const views::Report& source, Terminal terminal);

 private:
  void keep_for_text(const views::List& cells);

  std::string format_;
  views::Table table_;
  uint64_t rows_ = 0;
};

}  // namespace opscope::render
