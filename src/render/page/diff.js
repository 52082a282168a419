// What changed between two recordings.
import { element, note } from "./dom.js";
import { formatNs, formatShare, largest } from "./units.js";

const MOST_CHANGES = 12;

const signed = (value, format) =>
  `${value > 0 ? "+" : value < 0 ? "−" : ""}${format(Math.abs(value))}`;

export function diffFigures({ facts }) {
  return [
    ["A step before", formatNs(facts.before_step_ns)],
    ["A step after", formatNs(facts.after_step_ns)],
    ["Beyond noise", signed(facts.slowdown, formatShare)],
  ];
}

export function changesSection({ views, headline }) {
  if (!views.diff) return null;
  const changes = views.diff.rows.filter((row) => row.significant).slice(0, MOST_CHANGES);
  const saved = largest(changes, (row) => -row.change_ns);
  const percent = (ns) => 100 * ns / (saved + largest(changes, (row) => row.change_ns));
  const line = (row) => {
    const tone = row.change_ns > 0 ? "bad" : "good";
    const left = percent(saved + Math.min(0, row.change_ns));
    const style = `left: ${left}%; width: ${percent(Math.abs(row.change_ns))}%`;
    const times = `${formatNs(row.before_ns)} → ${formatNs(row.after_ns)}`;
    return [
      element(
        "div",
        element("b", row.label || row.name),
        note(`${row.kind}, ${row.verdict}: ${times}`),
      ),
      element(
        `div.swing.${tone}${row.verdict.endsWith("inside") ? ".inside" : ""}`,
        { style: `--zero: ${percent(saved)}%` },
        element("i", { style }),
      ),
      element(`b.number.${tone}`, signed(row.change_ns, formatNs)),
    ];
  };
  return {
    content: [
      element("p", headline),
      changes.length > 0 && element("div.changes", changes.map(line)),
      views.diff.notes.map((text) => note(text)),
    ],
  };
}
