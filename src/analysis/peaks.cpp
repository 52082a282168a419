#include "analysis/peaks.h"

#include <cctype>

#include "machine/processor.h"

namespace opscope::analysis {
namespace {

/// Dense TFLOP/s, on tensor or matrix cores where the type has them, and GB/s. Zero for none.
struct DataSheet {
  std::string_view words;  // A device's name must have them all.
  double float64;
  double float32;
  double tf32;
  double float16;
  bool has_bfloat16;
  double float8;
  double bandwidth;
};

// The first that fits counts.
constexpr auto kDataSheets = std::to_array<DataSheet>({
    {"V100S", 8.2, 16.4, 0, 130, false, 0, 1134},
    {"V100 PCIE", 7, 14, 0, 112, false, 0, 900},
    {"V100", 7.8, 15.7, 0, 125, false, 0, 900},
    {"T4", 0, 8.1, 0, 65, false, 0, 320},
    {"A100 80GB PCIE", 19.5, 19.5, 156, 312, true, 0, 1935},
    {"A100 80GB", 19.5, 19.5, 156, 312, true, 0, 2039},
    {"A100 40GB", 19.5, 19.5, 156, 312, true, 0, 1555},
    {"A100 PG509 200", 19.5, 19.5, 156, 312, true, 0, 1555},
    {"A10", 0, 31.2, 62.5, 125, true, 0, 600},
    {"A40", 0, 37.4, 74.8, 149.7, true, 0, 696},
    {"L4", 0, 30.3, 60, 121, true, 242, 300},
    {"L40S", 0, 91.6, 183, 362, true, 733, 864},
    {"H100 PCIE", 51, 51, 378, 756, true, 1513, 2000},
    {"H100 NVL", 60, 60, 418, 835, true, 1671, 3900},
    {"H100", 67, 67, 495, 989, true, 1979, 3350},
    {"H200 NVL", 60, 60, 418, 835, true, 1671, 4800},
    {"H200", 67, 67, 495, 989, true, 1979, 4800},
    {"MI210", 45.3, 45.3, 0, 181, true, 0, 1638},
    {"MI300X", 163.4, 163.4, 653.7, 1307.4, true, 2614.9, 5300},
    {"MI325X", 163.4, 163.4, 653.7, 1307.4, true, 2614.9, 6000},
});

std::set<std::string> upper_case_words(std::string_view text) {
  std::set<std::string> words;
  std::string word;
  for (const char letter : std::string(text) + " ") {
    if (std::isalnum(static_cast<uint8_t>(letter)) != 0) {
      word += static_cast<char>(std::toupper(static_cast<uint8_t>(letter)));
    } else {
      words.insert(std::exchange(word, {}));
    }
  }
  return words;
}

/// The last that any process recorded.
std::string torch_setting(const Overview& overview, const std::string& key) {
  std::string found;
  for (const Settings& it : overview.settings_of("torch")) {
    if (!it.text(key).empty()) found = it.text(key);
  }
  return found;
}

Peaks cpu_peaks(const Overview& overview, const ReportOptions& options, PeaksWanted wanted) {
  const machine::Processor& own = machine::this_processor();
  const std::string name = torch_setting(overview, "cpu");
  const std::string model = torch_setting(overview, "cpu_model");  // Older traces lack it.
  Peaks peaks{name.empty() ? model : name};
  peaks.is_assumed = peaks.device.empty() && wanted.may_assume_cpu;
  if (peaks.is_assumed) peaks.device = own.name;
  const bool is_own = name == own.name && (model.empty() ? !name.empty() : model == own.model);
  if (!is_own && !peaks.is_assumed) return peaks;
  const uint64_t threads = overview.main_settings("torch").number("threads");
  peaks.origin = "measured";
  if (!options.peak_tflops) {
    const double float32 = cpu_float32_flops_per_s(threads);
    peaks.flops_per_s = {{"float32", float32}, {"float64", float32 / 2}};
  }
  if (wanted.with_bandwidth && !options.peak_bandwidth)
    peaks.bytes_per_s = cpu_bytes_per_s(threads);
  return peaks;
}

}  // namespace

double Peaks::flops_per_s_of(const std::string& dtype) const {
  for (const std::string& key : {std::string(), dtype.starts_with("float8") ? "float8" : dtype}) {
    if (const auto found = flops_per_s.find(key); found != flops_per_s.end()) return found->second;
  }
  return 0;
}

Peaks gpu_peaks(const std::string& name) {
  const std::set<std::string> words = upper_case_words(name);
  const auto* sheet = std::ranges::find_if(kDataSheets, [&](const DataSheet& it) {
    return std::ranges::includes(words, upper_case_words(it.words));
  });
  // An instance of MIG is a part of its GPU.
  if (sheet == kDataSheets.end() || words.contains("MIG")) return {name};
  Peaks peaks{name, "data sheet", {}, sheet->bandwidth * 1e9};
  for (const auto& [dtype, tflops] : {std::pair("float64", sheet->float64),
                                      {"float32", sheet->float32},
                                      {"tf32", sheet->tf32},
                                      {"float16", sheet->float16},
                                      {"bfloat16", sheet->has_bfloat16 ? sheet->float16 : 0},
                                      {"float8", sheet->float8}}) {
    if (tflops != 0) peaks.flops_per_s[dtype] = tflops * 1e12;
  }
  return peaks;
}

Peaks find_peaks(const Overview& overview, const ReportOptions& options, PeaksWanted wanted) {
  Peaks peaks = wanted.of_gpu ? gpu_peaks(torch_setting(overview, "gpu"))
                              : cpu_peaks(overview, options, wanted);
  if (wanted.with_tf32 && peaks.flops_per_s.contains("tf32")) {
    peaks.flops_per_s["float32"] = peaks.flops_per_s["tf32"];
  }
  if (options.peak_tflops) peaks.flops_per_s = {{"", *options.peak_tflops * 1e12}};
  if (options.peak_bandwidth) peaks.bytes_per_s = *options.peak_bandwidth * 1e9;
  const bool are_all_given =
      options.peak_tflops && (options.peak_bandwidth || !wanted.with_bandwidth);
  if (are_all_given) peaks = {peaks.device, "given", peaks.flops_per_s, peaks.bytes_per_s};
  return peaks;
}

}  // namespace opscope::analysis
