// Binds what is known of this machine, and the calibration of the recorder's cost on it.
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "machine/cache.h"
#include "machine/processor.h"
#include "query/event_counts.h"
#include "record/cost_ratios.h"
#include "record/recorder.h"

namespace opscope::bindings {

void bind_calibration(nanobind::module_& module) {
  namespace nb = nanobind;
  using record::Calibration;
  nb::class_<record::CalibrationRound>(module, "CalibrationRound")
      .def(nb::init<std::vector<double>, std::vector<double>, record::ByCost>());
  nb::class_<record::CalibrationCase>(module, "CalibrationCase")
      .def(nb::init<std::vector<record::ByCost>, std::vector<record::CalibrationRound>>());
  nb::class_<Calibration>(module, "Calibration")
      .def_ro("default_error", &Calibration::default_error)
      .def_ro("error", &Calibration::error)
      .def("write", [](const Calibration& calibration, const std::filesystem::path& file) {
        return record::write_cost_ratios(file, calibration.ratios);
      });
  module.def("mean_timed_ns", [](uint64_t id) {
    return record::Recorder::get().mean_timed_ns(static_cast<record::SessionId>(id));
  });
  module.def("count_events", query::count_events);
  module.def("fit_cost_ratios", record::fit_cost_ratios);
  module.def("cache_folder", machine::cache_folder);
  module.def("processor_name", [] { return machine::this_processor().name; });
  module.def("processor_model", [] { return machine::this_processor().model; });
  module.def("is_calibrated", record::CostMeter::is_calibrated);
  module.def("cost_ratios_file_name", record::cost_ratios_file_name);
  module.def("load_cost_ratios", [](const std::filesystem::path& file) {
    record::CostMeter::set_ratios(record::read_cost_ratios(file));
  });
}

}  // namespace opscope::bindings
