// Binds the views and the output formats.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "events/recording.h"
#include "output/chrome.h"
#include "output/html.h"
#include "output/text.h"
#include "record/options.h"
#include "trace/file_reader.h"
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
          return std::move(list);
        } else if constexpr (std::is_same_v<Type, views::Fields>) {
          nb::dict fields;
          for (const auto& [key, item] : held) fields[to_str(key)] = to_python(item);
          return std::move(fields);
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

std::vector<std::string> keys_of(const Report& report) {
  std::vector<std::string> keys;
  for (const views::Column& column : report.table.columns) keys.push_back(column.key);
  return keys;
}

nb::list rows_of(const Report& report) {
  const nb::object keys = nb::cast(keys_of(report));
  nb::list rows;
  for (const views::Row& row : report.table.rows) {
    nb::dict fields;
    for (size_t i = 0; i < row.cells.size(); ++i) fields[keys[i]] = to_python(row.cells[i]);
    rows.append(fields);
  }
  return rows;
}

Report make_report(const Paths& traces, const std::string& view, const std::string& sort,
                   uint64_t samples, const std::optional<std::string>& steps,
                   const std::optional<std::string>& module, bool fold) {
  const record::StepRange range = steps ? record::parse_steps(*steps) : record::StepRange();
  const nb::gil_scoped_release unlocked;
  return views::make_report(traces, {view, sort, {range.first, range.end}, samples, module, fold});
}

// Fails now if the first report would, without reading the events.
void check_traces(const Paths& paths) {
  const Paths files = events::find_traces(paths);
  if (files.size() == 1) const trace::FileReader reader(files.front());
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
      .def("keys", keys_of)
      .def("rows", rows_of)
      .def("warnings",
           [](const Report& report) {
             return to_python(views::List(report.warnings.begin(), report.warnings.end()));
           })
      .def(
          "text",
          [](const Report& report, int fd, std::optional<bool> color, bool fit) {
            output::Terminal terminal = output::Terminal::detect(fd);
            terminal.color = color.value_or(terminal.color);
            if (!fit) terminal.columns = 0;
            return to_str(output::to_text(report, terminal));
          },
          "fd"_a, "color"_a.none(), "fit"_a)
      .def("html", [](const Report& report) { return to_str(output::to_html(report)); });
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
  module.def("write_timeline",
             [](const std::filesystem::path& trace, const std::filesystem::path& target) {
               output::write_chrome_json({&trace, 1}, target);
             });
  module.def("check_traces", check_traces);
  module.def("make_report", make_report, "traces"_a, "view"_a, "sort"_a, "samples"_a,
             "steps"_a.none(), "module"_a.none(), "fold"_a);
}

}  // namespace opscope::bindings
