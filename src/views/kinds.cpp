// For the summary and the steps: which kinds of work does the job consist of?
#include <fmt/format.h>

#include "model/units.h"
#include "views/columns.h"
#include "views/views.h"

namespace opscope::views {
namespace {

using analysis::quantile;

Row kind_row(const std::string& name, const analysis::KindStats& kind, int64_t total_ns) {
  const auto step_ns = [&kind](double share) {
    return known_if(!kind.walls_ns.empty(), NetTime{quantile(kind.measured_walls_ns, share),
                                                    quantile(kind.walls_ns, share)});
  };
  const bool is_warmup = kind.steady.ns == 0;
  return {{name, kind.walls_ns.size(), kind.work().calls,
           NetTime{kind.work().measured_ns, kind.work().ns}, step_ns(analysis::kMedianShare),
           step_ns(0.95), step_ns(0.99), step_ns(1), is_warmup, ratio(kind.work().ns, total_ns)},
          (name.empty() ? "(no model's call)" : name) + (is_warmup ? " (warm-up)" : "")};
}

Table kinds_table(const analysis::StepStats& stats) {
  Table table{.columns = {{"kind", "Kind"},
                          {"steps", "Steps", Unit::kCount},
                          {"calls", "Calls", Unit::kCount, 1},
                          {"total_ns", "Time", Unit::kNs},
                          {"median_ns", "Median", Unit::kNs},
                          {"p95_ns", "95th", Unit::kNs, 3},
                          {"p99_ns", "", Unit::kNs},
                          {"max_ns", "Slowest", Unit::kNs, 2},
                          {"warmup"},
                          share_column()},
              .key = "kinds"};
  int64_t total_ns = 0;
  for (const auto& entry : stats.kinds) total_ns += entry.second.work().ns;
  for (const auto& [name, kind] : stats.kinds) table.rows.push_back(kind_row(name, kind, total_ns));
  table.sort_by("total");
  return table;
}

void add_generation(const analysis::GenerationStats& stats, Table& kinds, Fields& facts) {
  const auto add = [&](const char* key, const char* what, const analysis::TokenTimes& times) {
    const std::vector<int64_t>& times_ns = times.net_ns;
    const int64_t median_ns = quantile(times_ns, analysis::kMedianShare);
    facts.emplace_back(
        key, known_if(!times_ns.empty(),
                      NetTime{quantile(times.measured_ns, analysis::kMedianShare), median_ns}));
    if (times_ns.empty()) return;
    kinds.notes.push_back(fmt::format("Time {}: median {}, 95th percentile {}, of {}.", what,
                                      format_ns(median_ns), format_ns(quantile(times_ns, 0.95)),
                                      format_count(std::ssize(times_ns))));
  };
  add("first_token_ns", "to the first token", stats.first_token);
  add("between_tokens_ns", "between tokens", stats.between_tokens);
}

void add_step_rule(const analysis::StepStats& stats, Table& kinds, Fields& facts) {
  constexpr std::array kRules = {std::pair("optimizer", "when optimizer.step() returns"),
                                 std::pair("root_call", "when the call of a model returns"),
                                 std::pair("manual", "at run.step()"),
                                 std::pair("profiler", "at torch.profiler's step()")};
  if (stats.rules.empty()) return;
  std::vector<std::string> ends;
  for (const auto& [rule, steps] : stats.rules) {
    ends.push_back(kRules.at(static_cast<size_t>(rule)).second +
                   (stats.rules.size() > 1 ? " (" + count_of(steps, "step") + ")" : ""));
  }
  const auto most = std::ranges::max_element(stats.rules, {}, [](auto& it) { return it.second; });
  facts.emplace_back("step_rule", std::string(kRules.at(static_cast<size_t>(most->first)).first));
  facts.emplace_back("concurrent", stats.has_requests);
  kinds.notes.push_back(fmt::format(
      "A step ends {}.{}", fmt::join(ends, ", or "),
      stats.has_requests ? " Several threads end steps, so each runs from its own start." : ""));
}

}  // namespace

void add_kinds(const Results& results, Report& report) {
  const auto& stats = results.get<analysis::StepStats>();
  Table table = kinds_table(stats);
  // The steps view has said all that there is to say of a single kind.
  if (table.rows.size() == 1 && report.view == "steps") table.rows[0].is_routine = true;
  add_generation(results.get<analysis::GenerationStats>(), table, report.facts);
  // One kind's share of a step may lack what ended the step.
  if (!results.options.kind) add_step_rule(stats, table, report.facts);
  report.excerpts.push_back(std::move(table));
}

}  // namespace opscope::views
