// The summary: the findings, each with a link to its evidence, the kinds of work and the warnings.
import { element, meter, note } from "./dom.js";
import { dataTable } from "./table.js";
import { countOf, formatNs, formatShare } from "./units.js";

/** Sets the commands and names in a piece of advice as code. */
function withCode(advice) {
  const code = /(--view .*|--[a-z]+ \S*[^\s,.]|[\w.]+\([^)]*\)|\b[a-z]+_[a-z]+(?:=True)?)/;
  return advice.split(code).map((part, at) => (at % 2 ? element("code", part) : part));
}

/** The line, the change and what it saves, as far as the finding has them. */
function remedy({ source, fix, saving_ns, estimate }, stepNs) {
  const share = formatShare(saving_ns / stepNs);
  return [
    fix && element("pre.fix", element("code", fix)),
    source && note("At ", element("code", source)),
    saving_ns !== null && element(
      "p.saving",
      element("b", `Saves about ${formatNs(saving_ns)} a step, ${share}`),
      ` (${estimate}).`,
    ),
  ];
}

export function findingsSection({ views }, sections) {
  if (!views.summary) return null;
  const { rows, notes, excerpts, facts } = views.summary;
  const item = (row) => {
    const id = [row.view, "steps", "modules", "ops", "gpu"].find((name) => sections.has(name));
    const target = sections.get(id);
    const onclick = () => id === row.view && target.reveal?.(row.subject, row.kind);
    return element(
      "li",
      { style: `--tone: var(--${row.alarm ? "bad" : "forward"})` },
      element(row.alarm ? "div.stake.bad" : "div.stake", formatShare(row.share), meter(row.share)),
      element(
        "div",
        element("p.finding", row.finding),
        remedy(row, facts.steady_step_ns),
        note(withCode(row.advice)),
      ),
      target && element("a", { href: `#${id}`, onclick }, `See ${target.title} →`),
    );
  };
  return {
    content: [
      facts.verdict && element("p.verdict", facts.verdict),
      element("ol.findings", rows.map(item)),
      notes.map((text) => note(text)),
      excerpts.map((kinds) => dataTable({ ...kinds, title: "Kinds of work" }, { what: "kind" })),
    ],
  };
}

export function warningsBox(warnings) {
  return warnings.length > 0 && element(
    "details.warnings",
    { open: warnings.length <= 4 ? "" : undefined },
    element("summary", countOf(warnings.length, "warning")),
    element("ul", warnings.map((warning) => element("li", warning))),
  );
}
