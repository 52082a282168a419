#include "query/page.h"

#include "query/analyze.h"
#include "render/page/page.h"
#include "render/page/timelines.h"

namespace opscope::query {

views::Report write_page(const exporter::TimelineSource& source, io::OutputFile& out) {
  analysis::Results results({.steps = source.steps});
  render::request_page_inputs(results);
  render::StepIndex index;
  analyze_in_order(source.traces, results, index);
  const render::StepChoice choice = render::choose_steps(results);
  views::Fields timelines = index.timelines(
      source, choice.wanted.empty() ? index.busiest() : choice.wanted, choice.others);
  return render::write_page(source.traces, results, choice, std::move(timelines), out);
}

}  // namespace opscope::query
