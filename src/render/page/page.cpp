#include "render/page/page.h"

#include <algorithm>
#include <stdexcept>

#include "render/cell.h"
#include "render/page/heat_map.h"
#include "render/page/memory_curves.h"
#include "render/page/module_operators.h"
#include "render/page/source.h"
#include "render/page/step_choice.h"
#include "render/page/tables.h"
#include "render/page/timelines.h"
#include "views/report.h"

namespace opscope::render {
namespace {

/// With the timelines, the heat map and the memory curves, these add up to less than 10 MB.
struct PageView {
  std::string_view name;
  size_t most_kb;
  std::string_view weight_key = {};
};

constexpr std::array kPageViews = {
    PageView{"summary", 100},
    PageView{"steps", 1300, "wall_ns"},
    PageView{"modules", 900, "total_ns"},
    PageView{"ops", 800},
    PageView{"calls", 800},
    PageView{"kernels", 600},
    PageView{"gpu", 100},
    PageView{"stalls", 100},
    PageView{"memory", 300},
    PageView{"compiles", 300},
    PageView{"ranks", 200},
    PageView{"processes", 100},
};
constexpr size_t kModuleOperatorBytes = 600'000;
constexpr size_t kDiffBytes = 8'000'000;
constexpr size_t kMostWarnings = 100;

/// Everything that the first reading learns.
class PageSurvey : public views::BroadcastHandlers<views::View> {
 public:
  std::map<std::string_view, views::Report> reports;
  views::Report module_operators;
  views::Totals totals;
  MemoryCurves memory;
  StepIndex steps;

  explicit PageSurvey(StepFilter filter) {
    for (const PageView& view : kPageViews) {
      add(*(views_[view.name] =
                views::make_view({.view = std::string(view.name), .steps = filter})));
    }
    add(operators_);
    add(memory);
    add(steps);
  }

  void finish(const views::Totals& all, views::Report& report) override {
    totals = all;
    for (const auto& [name, view] : views_) {
      views::Report& own = reports[name] = report;
      own.view = name;
      view->finish(all, own);
    }
    operators_.finish(all, module_operators);
    reports["summary"].excerpts.clear();
    report = reports["summary"];
  }

 private:
  std::map<std::string_view, std::unique_ptr<views::MergingView>> views_;
  ModuleOperators operators_;
};

/// The name alone: the page is for mailing, and a path says more than it needs to.
std::string trace_title(const std::filesystem::path& trace) {
  std::error_code error;
  const std::filesystem::path whole = std::filesystem::absolute(trace, error).lexically_normal();
  return whole.has_filename() ? whole.filename() : whole.parent_path().filename();
}

void write_with_data(const views::Report& report, views::Fields data, io::OutputFile& out) {
  views::List warnings;
  for (const std::string& warning : report.warnings) {
    if (warnings.size() < kMostWarnings) warnings.emplace_back(clipped(warning, 1000));
  }
  if (report.warnings.size() > kMostWarnings) {
    warnings.emplace_back("There are more warnings, which `opscope report` prints.");
  }
  if (!report.lost.empty()) warnings.emplace_back(describe_losses(report));
  data.insert(data.end(), {{"version", std::string(OPSCOPE_VERSION)},
                           {"headline", report.headline},
                           {"warnings", std::move(warnings)}});
  out.write(kPageBeforeData);
  out.write(page_json(std::move(data)));
  out.write(kPageAfterData);
}

const std::filesystem::path& with_html_ending(const std::filesystem::path& target) {
  if (target.extension() == ".html" || target.extension() == ".htm") return target;
  throw std::invalid_argument("-o takes a name that ends in .html, not '" + target.string() +
                              "'. For other formats, use --format and redirect the output");
}

}  // namespace

views::Report write_page(const exporter::TimelineSource& source, io::OutputFile& out) {
  PageSurvey survey(source.steps);
  views::Report summary = views::run_view(source.traces, {.steps = source.steps}, survey);
  views::Report& steps = survey.reports["steps"];
  views::Value heat = rank_heat_map(steps.table, survey.reports["ranks"].table);
  if (survey.reports["ranks"].table.rows.size() < 2) survey.reports.erase("ranks");
  const StepChoice choice = choose_steps(steps.table);
  views::Fields timelines = survey.steps.timelines(
      source, choice.wanted.empty() ? survey.steps.busiest() : choice.wanted, choice.others);

  views::Fields tables;
  for (const PageView& view : kPageViews) {
    views::Report& report = survey.reports[view.name];
    // Why a view is empty is no news here, where its section is left out.
    if (report.table.rows.empty()) continue;
    for (const std::string& warning : report.warnings) {
      if (std::ranges::count(summary.warnings, warning) == 0) {
        summary.warnings.push_back(warning);
      }
    }
    tables.emplace_back(view.name, page_table(report, view.most_kb * 1000, view.weight_key));
  }
  write_with_data(
      summary,
      {{"title", trace_title(source.traces.front())},
       {"more_traces", uint64_t{source.traces.size() - 1}},
       {"wall_ns", summary.wall_ns},
       {"steps", summary.steps},
       {"recorder_share", views::known_if(!survey.totals.is_imported, summary.recorder_share)},
       {"is_imported", survey.totals.is_imported},
       {"views", std::move(tables)},
       {"module_operators", page_table(survey.module_operators, kModuleOperatorBytes, "weight")},
       {"typical_step", views::cell_of(choice.typical)},
       {"wanted_steps", views::List(choice.wanted.begin(), choice.wanted.end())},
       {"timelines", std::move(timelines)},
       {"memory", survey.memory.finish()},
       {"heat", std::move(heat)}},
      out);
  return summary;
}

DiffPage::DiffPage(const std::filesystem::path& target, bool replaces)
    : out_(with_html_ending(target), replaces) {}

void DiffPage::write(const views::Report& diff, const std::filesystem::path& before,
                     const std::filesystem::path& after) {
  write_with_data(diff,
                  {{"title", trace_title(before) + " → " + trace_title(after)},
                   {"views", views::Fields{{"diff", page_table(diff, kDiffBytes)}}}},
                  out_);
  out_.commit();
}

}  // namespace opscope::render
