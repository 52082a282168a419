#include "render/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace opscope::render {
namespace {

void write_text(const std::string& text, const TextSink& sink) {
  const auto is_plain = [](char it) { return it >= ' ' && it <= '~' && it != '"' && it != '\\'; };
  sink(std::ranges::all_of(text, is_plain)
           ? '"' + text + '"'
           : nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace));
}

void write_key(std::string_view separator, const std::string& key, const TextSink& sink) {
  sink(separator);
  write_text(key, sink);
  sink(":");
}

struct JsonWriter {
  const TextSink& sink;

  void write(const views::JsonValue& value) const { std::visit(*this, value.base()); }

  void operator()(std::monostate /*unknown*/) const { sink("null"); }
  void operator()(bool flag) const { sink(flag ? "true" : "false"); }
  void operator()(int64_t number) const { sink(std::to_string(number)); }
  void operator()(views::NetTime time) const { (*this)(time.measured_ns); }
  void operator()(double number) const { sink(nlohmann::json(number).dump()); }
  void operator()(const std::string& text) const { write_text(text, sink); }
  void operator()(const views::List& list) const {
    write_array(list.size(), [&](size_t i) -> const views::JsonValue& { return list[i]; });
  }
  void operator()(const views::LazyList& list) const { write_array(list.size, list.item); }
  void operator()(const views::Fields& fields) const {
    sink("{");
    for (const auto& field : fields) {
      write_key(&field == fields.data() ? "" : ",", field.first, sink);
      write(field.second);
    }
    sink("}");
  }

  template <class Item>
  void write_array(size_t size, const Item& item) const {
    sink("[");
    for (size_t i = 0; i < size; ++i) {
      if (i != 0) sink(",");
      write(item(i));
    }
    sink("]");
  }
};

void write_json_rows(const views::Table& table, const TextSink& sink) {
  for (size_t i = 0; i < table.size(); ++i) write_json_row(table, table.row(i).cells, i == 0, sink);
}

}  // namespace

void write_json_start(const std::string& view, const TextSink& sink) {
  sink(R"({"view":)" + to_json(view) + R"(,"rows":[)");
}

void write_json_row(const views::Table& table, const views::List& cells, bool is_first,
                    const TextSink& sink) {
  sink(is_first ? "\n{" : ",\n{");
  for (size_t i = 0; i < cells.size(); ++i) {
    write_key(i == 0 ? "" : ",", table.columns[i].key, sink);
    JsonWriter{sink}.write(cells[i]);
  }
  sink("}");
}

void write_json_end(const views::Report& report, const TextSink& sink) {
  views::Fields fields = {{"warnings", views::List(report.warnings.begin(), report.warnings.end())},
                          {"lost", views::Fields(report.lost.begin(), report.lost.end())},
                          {"wall_ns", report.wall_ns},
                          {"steps", report.steps},
                          {"recorder_share", report.recorder_share}};
  fields.insert(fields.end(), report.facts.begin(), report.facts.end());
  sink("\n]");
  for (const auto& [key, value] : fields) {
    write_key(",", key, sink);
    JsonWriter{sink}.write(value);
  }
  for (const views::Table& excerpt : report.excerpts) {
    if (excerpt.key.empty()) continue;
    write_key(",\n", excerpt.key, sink);
    sink("[");
    write_json_rows(excerpt, sink);
    sink("\n]");
  }
  sink("}\n");
}

void write_json(const views::Report& report, const TextSink& sink) {
  write_json_start(report.view, sink);
  write_json_rows(report.table, sink);
  write_json_end(report, sink);
}

std::string to_json(const views::Report& report) {
  std::string out;
  write_json(report, append_to(out));
  return out;
}

std::string to_json(const views::JsonValue& value) {
  std::string out;
  JsonWriter{append_to(out)}.write(value);
  return out;
}

}  // namespace opscope::render
