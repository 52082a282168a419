// Binds the exports, and the printing of SQL results.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "bindings/bindings.h"
#include "io/output_file.h"
#include "io/unicode.h"
#include "query/chrome_export.h"
#include "query/export.h"
#include "render/query_result.h"

namespace opscope::bindings {
namespace {

namespace nb = nanobind;

template <class Item>
nb::bytes first_items(const std::vector<Item>& items, size_t count) {
  return nb::bytes(items.data(), std::min(count, items.size()) * sizeof(Item));
}

/// As Arrow lays strings out: their count, their offsets and their bytes.
nb::object dictionary_of(const exporter::EventColumn& column) {
  if (!column.is_text) return nb::none();
  std::vector<int64_t> offsets = {0};
  std::string bytes;
  for (const std::string& text : column.dictionary.strings()) {
    offsets.push_back(std::ssize(bytes += io::valid_utf8(text)));
  }
  return nb::make_tuple(offsets.size() - 1, first_items(offsets, offsets.size()), to_bytes(bytes));
}

/// See Column in _parquet.py.
nb::list columns_of(const exporter::ColumnBatch& batch) {
  nb::list columns;
  for (const exporter::EventColumn& column : batch.columns) {
    columns.append(nb::make_tuple(to_str(column.name),
                                  first_items(column.present, (batch.rows + 7) / 8),
                                  column.is_text ? first_items(column.codes, batch.rows)
                                                 : first_items(column.numbers, batch.rows),
                                  dictionary_of(column)));
  }
  return columns;
}

views::Report export_recording(const std::vector<std::filesystem::path>& traces,
                               const std::filesystem::path& target,
                               const analysis::ReportOptions& options, bool force,
                               nb::handle parquet) {
  const query::ParquetEncoder encoder{
      [parquet](const exporter::ColumnBatch& batch) {
        const nb::gil_scoped_acquire locked;
        return from_bytes(nb::bytes(parquet.attr("add")(batch.rows, columns_of(batch))));
      },
      [parquet] {
        const nb::gil_scoped_acquire locked;
        return from_bytes(nb::bytes(parquet.attr("close")()));
      }};
  const nb::gil_scoped_release unlocked;
  return query::export_recording({traces, target, options, force}, encoder);
}

/// What JSON has no type for, such as a date or an integer past 64 bits, becomes its text.
views::JsonValue to_value(nb::handle object) {
  if (object.is_none()) return {};
  if (nb::isinstance<nb::bool_>(object)) return nb::cast<bool>(object);
  if (int64_t whole = 0; nb::isinstance<nb::int_>(object) && nb::try_cast(object, whole)) {
    return whole;
  }
  if (!nb::isinstance<nb::int_>(object) && nb::hasattr(object, "__float__")) {
    return nb::cast<double>(nb::float_(object));
  }
  if (nb::isinstance<nb::dict>(object)) {
    views::Fields fields;
    for (const auto [key, item] : nb::borrow<nb::dict>(object)) {
      fields.emplace_back(nb::cast<std::string>(nb::str(key)), to_value(item));
    }
    return fields;
  }
  if (nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object)) {
    views::List list;
    for (const nb::handle item : object) list.push_back(to_value(item));
    return list;
  }
  return nb::cast<std::string>(nb::str(object));
}

}  // namespace

void bind_exports(nb::module_& module) {
  using nb::literals::operator""_a;
  using render::QueryResult;
  module.attr("EVENT_SCHEMA_VERSION") = exporter::kEventSchemaVersion;
  module.def("is_parquet", [](const std::filesystem::path& target) {
    return query::format_of(target) == query::FileFormat::kParquet;
  });
  module.def("export", export_recording, "traces"_a, "target"_a, "options"_a, "force"_a,
             "parquet"_a.none());
  module.def("write_timeline",
             [](const std::filesystem::path& trace, const std::filesystem::path& target) {
               io::OutputFile out(target, true);  // The caller has chosen a free name.
               query::write_chrome_json({&trace, 1}, {}, out);
               out.commit();
             });
  nb::class_<QueryResult>(module, "QueryResult")
      .def(nb::init<std::string, const std::vector<std::string>&>())
      .def("keys", &QueryResult::keys)
      .def("begin", [](const QueryResult& result) { return to_bytes(result.begin()); })
      .def("add",
           [](QueryResult& result, const nb::list& rows) {
             std::string out;
             for (const nb::handle row : rows) {
               out += result.add(std::get<views::List>(to_value(row).base()));
             }
             return to_bytes(out);
           })
      .def(
          "end",
          [](QueryResult& result, const views::Report* source) {
            return to_bytes(result.end(source != nullptr ? *source : views::Report(),
                                       render::Terminal::detect(STDOUT_FILENO)));
          },
          "source"_a.none());
}

}  // namespace opscope::bindings
