// Binds the views and the output formats.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "import/trace_files.h"
#include "record/options.h"
#include "render/html.h"
#include "render/page/page.h"
#include "render/printing.h"
#include "render/text.h"
#include "views/diff.h"
#include "views/events.h"
#include "views/methods.h"
#include "views/report.h"

namespace opscope::bindings {
namespace {

namespace nb = nanobind;
using Paths = std::vector<std::filesystem::path>;
using views::Report;

nb::object to_python(const views::Value& value) {
  return std::visit(
      []<class Type>(const Type& held) -> nb::object {
        if constexpr (std::is_same_v<Type, views::List>) {
          nb::list list;
          for (const views::Value& item : held) list.append(to_python(item));
          return nb::object(std::move(list));
        } else if constexpr (std::is_same_v<Type, views::Fields>) {
          nb::dict fields;
          for (const auto& [key, item] : held) fields[to_str(key)] = to_python(item);
          return nb::object(std::move(fields));
        } else if constexpr (std::is_same_v<Type, std::string>) {
          return to_str(held);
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
  for (const views::Row& row : table.rows) {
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

void make_query(views::Query* query, const std::string& view, const std::string& sort,
                uint64_t samples, const std::optional<std::string>& steps,
                const std::optional<std::string>& module, bool fold) {
  const views::Query wanted{view, sort, step_filter(steps), samples, module, fold};
  views::make_view(wanted);  // Throws if it is wrong.
  new (query) views::Query(wanted);
}

Report make_diff(const Paths& before, const Paths& after, const std::string& sort,
                 const std::optional<std::string>& steps,
                 const std::optional<std::filesystem::path>& output, bool force) {
  std::optional<render::DiffPage> page;
  if (output) page.emplace(*output, force);
  Report report = views::make_diff(before, after, {.sort = sort, .steps = step_filter(steps)});
  if (page) page->write(report, before.at(0), after.at(0));
  return report;
}

void bind_reductions(nb::module_& module) {
  module.def("find_traces", [](const Paths& paths) { return importer::find_traces(paths); });
  module.def("reduce_trace",
             [](const std::filesystem::path& file, bool is_named, const views::Query& query) {
               std::string reduction;
               {
                 const nb::gil_scoped_release unlocked;
                 reduction = views::reduce_trace(file, query, is_named);
               }
               return to_bytes(reduction);
             });
  module.def("merge_reductions", [](const nb::list& parts, const views::Query& query) {
    std::vector<std::string> reductions;
    for (const nb::handle part : parts) reductions.push_back(from_bytes(nb::bytes(part)));
    return views::merge_reductions(reductions, query);
  });
}

// Fails now if the first report would, without reading the events.
void check_traces(const Paths& paths) {
  const Paths files = importer::find_traces(paths);
  if (files.size() == 1) importer::check_file(files.front());
}

}  // namespace

StepFilter step_filter(const std::optional<std::string>& steps) {
  const record::StepRange range = steps ? record::parse_steps(*steps) : record::StepRange();
  return {range.first, range.end};
}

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
  module.def("methods_report", [](const std::filesystem::path& trace, uint32_t model,
                                  const std::vector<std::string>& methods, uint64_t samples) {
    views::MethodsView view(model, methods);
    return views::run_view({&trace, 1},
                           {.view = "methods", .samples = samples, .is_own_process = true}, view);
  });
  module.def("events_report", [](const std::filesystem::path& trace, const std::string& sort,
                                 int detail, bool by_thread, bool with_devices) {
    views::EventsView view(
        {sort, static_cast<views::EventDetail>(detail), by_thread, with_devices});
    return views::run_view({&trace, 1}, {.view = "events"}, view);
  });
  module.def("check_traces", check_traces);
  nb::class_<views::Query>(module, "Query")
      .def("__init__", make_query, "view"_a, "sort"_a, "samples"_a, "steps"_a.none(),
           "module"_a.none(), "fold"_a);
  module.def(
      "make_report",
      [](const Paths& traces, const views::Query& query) {
        return views::make_report(traces, query);
      },
      nb::call_guard<nb::gil_scoped_release>());
  module.def("make_diff", make_diff, "before"_a, "after"_a, "sort"_a, "steps"_a.none(),
             "output"_a.none(), "force"_a, nb::call_guard<nb::gil_scoped_release>());
  module.def("say", [](const nb::bytes& message) { render::say(from_bytes(message)); });
  bind_reductions(module);
}

}  // namespace opscope::bindings
