#include "query/page.h"

#include "analysis/step_timelines.h"
#include "query/analyze.h"
#include "query/read.h"
#include "render/page/page.h"
#include "render/page/timelines.h"

namespace opscope::query {

views::Report write_page(Traces traces, const ReportOptions& options, io::OutputFile& out) {
  analysis::Results results(options);
  render::request_page_inputs(results);
  analysis::StepSizes sizes;
  analyze_in_order(traces, results, sizes);
  const render::StepChoice choice = render::choose_steps(results);
  analysis::StepTimelineCollector collector(
      sizes, choice.wanted.empty() ? sizes.busiest() : choice.wanted, choice.others);
  if (collector.has_steps()) read_traces(traces, {options.steps}, collector);
  return render::write_page(traces, results, choice, render::page_timelines(collector.finish()),
                            out);
}

}  // namespace opscope::query
