// Binds the views and the output formats.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "import/trace_files.h"
#include "query/report.h"
#include "record/options.h"
#include "render/html.h"
#include "render/printing.h"
#include "render/text.h"

namespace opscope::bindings {
namespace {

namespace nb = nanobind;
using Paths = std::vector<std::filesystem::path>;
using query::ReportOptions;
using views::Report;

nb::object to_python(const views::JsonValue& value) {
  return std::visit(
      []<class Type>(const Type& held) -> nb::object {
        if constexpr (std::is_same_v<Type, views::List>) {
          nb::list list;
          for (const views::JsonValue& item : held) list.append(to_python(item));
          return nb::object(std::move(list));
        } else if constexpr (std::is_same_v<Type, views::LazyList>) {
          nb::list list;
          for (size_t i = 0; i < held.size; ++i) list.append(to_python(held.item(i)));
          return nb::object(std::move(list));
        } else if constexpr (std::is_same_v<Type, views::Fields>) {
          nb::dict fields;
          for (const auto& [key, item] : held) fields[to_str(key)] = to_python(item);
          return nb::object(std::move(fields));
        } else if constexpr (std::is_same_v<Type, std::string>) {
          return to_str(held);
        } else if constexpr (std::is_same_v<Type, views::NetTime>) {
          return nb::cast(held.measured_ns);
        } else if constexpr (std::is_same_v<Type, std::monostate>) {
          return nb::none();
        } else {
          return nb::cast(held);
        }
      },
      value.base());
}

std::vector<std::string> keys_of(const views::Table& table) {
  std::vector<std::string> keys;
  for (const views::Column& column : table.columns) keys.push_back(column.key);
  return keys;
}

nb::list rows_of(const views::Table& table) {
  const nb::object keys = nb::cast(keys_of(table));
  nb::list rows;
  for (size_t index = 0; index < table.size(); ++index) {
    const views::Row row = table.row(index);
    nb::dict fields;
    for (size_t i = 0; i < row.cells.size(); ++i) fields[keys[i]] = to_python(row.cells[i]);
    rows.append(fields);
  }
  return rows;
}

nb::dict further_tables(const Report& report) {
  nb::dict tables;
  for (const views::Table& table : report.excerpts) {
    if (!table.key.empty()) tables[to_str(table.key)] = rows_of(table);
  }
  return tables;
}

template <class Option>
void set_option(const char* name, nb::handle value, Option& option) {
  if (!nb::try_cast(value, option)) {
    throw nb::type_error((name + std::string(" cannot be ") + nb::repr(value).c_str()).c_str());
  }
}

void set_option(const char* name, nb::handle value, StepFilter& option) {
  std::optional<std::string> text;
  set_option(name, value, text);
  const record::StepRange range = text ? record::parse_steps(*text) : record::StepRange();
  option = {range.first, range.end};
}

void init_report_options(ReportOptions* self, const nb::kwargs& keywords) {
  ReportOptions options;
  size_t known = 0;
  options.for_each([&](const char* name, auto& option) {
    if (!keywords.contains(name)) return;
    set_option(name, keywords[name], option);
    ++known;
  });
  if (known != keywords.size()) throw nb::type_error("a report has no such option");
  query::check_options(options);
  new (self) ReportOptions(std::move(options));
}

void bind_internal_views(nb::module_& module) {
  using nb::literals::operator""_a;
  using Path = std::filesystem::path;
  module.def("kernel_log", [](const Path& trace) {
    return query::make_report({&trace, 1}, {.view = "kernel_log"});
  });
  module.def(
      "methods_report",
      [](const Path& trace, uint64_t model, const std::vector<std::string>& methods,
         uint64_t samples) {
        return query::make_report({&trace, 1}, {.view = "methods",
                                                .samples = samples,
                                                .is_own_process = true,
                                                .model = model,
                                                .methods = methods});
      },
      "trace"_a, "model"_a, "methods"_a, "samples"_a);
  module.def(
      "events_report",
      [](const Path& trace, const std::string& sort, int detail, bool by_thread,
         bool with_devices) {
        return query::make_report({&trace, 1},
                                  {.view = "events",
                                   .sort = sort,
                                   .detail = static_cast<analysis::EventDetail>(detail),
                                   .by_thread = by_thread,
                                   .with_devices = with_devices});
      },
      "trace"_a, "sort"_a, "detail"_a, "by_thread"_a, "with_devices"_a);
}

void bind_reductions(nb::module_& module) {
  module.def("find_traces", [](const Paths& paths) { return importer::find_traces(paths); });
  module.def("reduce_trace",
             [](const std::filesystem::path& file, bool is_named, const ReportOptions& options) {
               std::string reduction;
               {
                 const nb::gil_scoped_release unlocked;
                 reduction = query::reduce_trace(file, options, is_named);
               }
               return to_bytes(reduction);
             });
  module.def("merge_reductions", [](const nb::list& parts, const ReportOptions& options) {
    std::vector<std::string> reductions;
    for (const nb::handle part : parts) reductions.push_back(from_bytes(nb::bytes(part)));
    return query::merge_reductions(reductions, options);
  });
}

// Fails now if the first report would, without reading the events.
void check_traces(const Paths& paths) {
  const Paths files = importer::find_traces(paths);
  if (files.size() == 1) importer::check_file(files.front());
}

}  // namespace

void bind_reports(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<Report>(module, "Report")
      .def_ro("view", &Report::view)
      .def_ro("lost", &Report::lost)
      .def_ro("wall_ns", &Report::wall_ns)
      .def_ro("steps", &Report::steps)
      .def_ro("recorder_share", &Report::recorder_share)
      .def("keys", [](const Report& report) { return keys_of(report.table); })
      .def("rows", [](const Report& report) { return rows_of(report.table); })
      .def("facts", [](const Report& report) { return to_python(report.facts); })
      .def("tables", further_tables)
      .def("print", [](const Report& report,
                       const std::string& format) { render::print_report(report, format); })
      .def("print_warnings", render::print_warnings)
      .def("warnings",
           [](const Report& report) {
             return to_python(views::List(report.warnings.begin(), report.warnings.end()));
           })
      .def(
          "text",
          [](const Report& report, int fd, std::optional<bool> color, bool fit) {
            render::Terminal terminal = render::Terminal::detect(fd);
            terminal.color = color.value_or(terminal.color);
            if (!fit) terminal.columns = 0;
            return to_str(render::to_text(report, terminal));
          },
          "fd"_a, "color"_a.none(), "fit"_a)
      .def("html", [](const Report& report) { return to_str(render::to_html(report)); });
  nb::class_<ReportOptions>(module, "ReportOptions").def("__init__", init_report_options);
  module.def("check_traces", check_traces);
  module.def(
      "make_report",
      [](const Paths& traces, const ReportOptions& options) {
        return query::make_report(traces, options);
      },
      nb::call_guard<nb::gil_scoped_release>());
  module.def(
      "make_diff",
      [](const Paths& before, const Paths& after, const ReportOptions& options,
         const std::optional<std::filesystem::path>& output,
         bool force) { return query::make_diff(before, after, options, output, force).report; },
      "before"_a, "after"_a, "options"_a, "output"_a.none(), "force"_a,
      nb::call_guard<nb::gil_scoped_release>());
  module.def("say", [](const nb::bytes& message) { render::say(from_bytes(message)); });
  bind_internal_views(module);
  bind_reductions(module);
}

}  // namespace opscope::bindings
