// A stacked bar for each step, and the timeline of the chosen one.
import { chart, drawBox, drawLevel, drawText } from "./canvas.js";
import { element, fill, legend, note, onKeys, withTip } from "./dom.js";
import { dataTable, foldedAway } from "./table.js";
import { ACTIVITIES, timeline } from "./timeline.js";
import {
  clamp,
  formatCount,
  formatNs,
  formatShare,
  formatTick,
  largest,
  roundStep,
  ticks,
} from "./units.js";

const BARS_LEFT_PX = 54;
const BARS_TOP_PX = 26;
const WIDEST_BAR_PX = 90;

const partTitle = (part) => (part === "gc" ? "GC" : part[0].toUpperCase() + part.slice(1));

function describeStep(row, view) {
  const rank = row.rank === null ? "" : `On rank ${row.rank}. `;
  if (row.warmup) return `${rank}Warm-up.`;
  const kinds = view.excerpts[0].rows;
  const median = kinds.find(({ kind }) => kind === row.kind)?.median_ns ?? view.facts.median_ns;
  const of = kinds.length > 1 && row.kind ? ` of ${row.kind}` : "";
  const verdict = row.cause ? `, ${row.slow ? "slow " : ""}because of ${row.cause}` : "";
  return `${rank}${(row.wall_ns / median).toFixed(2)}× the median${of}${verdict}.`;
}

/** Where there are more steps than bars, a bar shows the slowest of its steps, outliers first. */
function barsFor(rows, width) {
  const run = Math.ceil(rows.length / Math.max(1, Math.floor((width - BARS_LEFT_PX) / 2)));
  const bars = [];
  for (let at = 0; at < rows.length; at += run) {
    bars.push(rows.slice(at, at + run).sort((a, b) => b.slow - a.slow || b.wall_ns - a.wall_ns)[0]);
  }
  return { bars, run, px: Math.min(WIDEST_BAR_PX, (width - BARS_LEFT_PX) / bars.length) };
}

function drawSteps(pen, view, chosenAt, width, height, tone) {
  const { bars, run, px } = barsFor(view.rows, width);
  // One huge step must not flatten all the others, so it is cut off.
  const { median_ns: median, p95_ns: tail } = view.facts;
  const steady = largest(bars.filter((row) => !row.warmup), (row) => row.wall_ns);
  const ceiling = Math.max(
    1,
    Math.min(largest(bars, (row) => row.wall_ns), steady * 1.25, Math.max(median * 4, tail * 1.5)),
  );
  const floor = height - 22;
  const yOf = (ns) => floor - Math.min(1, ns / ceiling) * (floor - BARS_TOP_PX);
  const levels = ticks(0, ceiling, 5);
  for (const ns of levels) {
    drawLevel(pen, formatTick(ns, levels[1] ?? 1), BARS_LEFT_PX, width, yOf(ns), tone);
  }
  const gap = px > 4 ? Math.max(1, px * 0.16) : 0;
  const labelEvery = roundStep(56 / px);
  let captionEnd = 0;
  drawBox(pen, BARS_LEFT_PX + Math.floor(chosenAt / run) * px, 0, px, floor, tone("text"), 0.12);
  bars.forEach((row, at) => {
    const x = BARS_LEFT_PX + at * px;
    const middle = x + px / 2;
    // A bar that is cut off keeps its proportions.
    const scale = Math.min(1, ceiling / row.wall_ns);
    let below = 0;
    for (const part of ACTIVITIES) {
      const above = below + row[`${part}_ns`] * scale;
      const [left, right] = [Math.round(x + gap / 2), Math.round(x + px - gap / 2)];
      drawBox(
        pen,
        left,
        yOf(above),
        right - left,
        yOf(below) - yOf(above),
        tone(part),
        row.warmup ? 0.5 : 1,
      );
      below = above;
    }
    if (scale < 1) drawBox(pen, x, BARS_TOP_PX + 8, px, 3, tone("card"));
    if (view.dotted.has(row)) drawBox(pen, middle - 1.5, floor + 3, 3, 3, tone("link"));
    if (row.slow) drawText(pen, "▼", middle, yOf(row.wall_ns) - 6, tone("bad"), "center");
    if (scale < 1 && middle - 22 > captionEnd) {
      drawText(pen, formatNs(row.wall_ns), Math.min(middle, width - 24), 8, tone("soft"), "center");
      captionEnd = middle + 22;
    }
    if (at % labelEvery === 0 && middle < width - 12) {
      drawText(pen, view.rows[at * run].step, middle, height - 6, tone("soft"), "center");
    }
  });
  drawBox(
    pen,
    BARS_LEFT_PX + Math.floor(chosenAt / run) * px - 1,
    floor + 1,
    px + 2,
    3,
    tone("text"),
  );
}

function stepChart(view, chosen, choose) {
  const { rows } = view;
  const canvas = chart(
    {
      tabindex: 0,
      role: "slider",
      "aria-label": "Step",
      "aria-valuemin": rows[0].step,
      "aria-valuemax": rows.at(-1).step,
      style: "height: 200px; cursor: pointer",
    },
    (pen, ...rest) => drawSteps(pen, view, rows.indexOf(chosen()), ...rest),
  );
  const rowAt = ({ offsetX }) => {
    const { bars, px } = barsFor(rows, canvas.clientWidth);
    return bars[Math.floor((offsetX - BARS_LEFT_PX) / px)];
  };
  const by = (steps) => () =>
    choose(rows[clamp(rows.indexOf(chosen()) + steps, 0, rows.length - 1)]);
  canvas.addEventListener("click", (click) => choose(rowAt(click)));
  onKeys(canvas, {
    ArrowLeft: by(-1),
    ArrowRight: by(1),
    PageUp: () => choose(rows.findLast((row) => row.slow && row.step < chosen().step)),
    PageDown: () => choose(rows.find((row) => row.slow && row.step > chosen().step)),
    Home: by(-Infinity),
    End: by(Infinity),
  });
  return withTip(canvas, (pointer) => {
    const row = rowAt(pointer);
    return row &&
      `Step ${row.step}: ${formatNs(row.wall_ns)}\n${describeStep(row, view)}`;
  });
}

function stepDetails(row, data) {
  const parts = ACTIVITIES.filter((part) => row[`${part}_ns`] > 0);
  const stored = data.timelines.steps[row.step];
  const command = `opscope export TRACE --steps ${row.step}:${row.step + 1} -o step.html`;
  return [
    element(
      "div.row",
      element("h3", `Step ${row.step}: ${formatNs(row.wall_ns)}`),
      element(
        row.slow ? "span.bad" : "span.soft",
        describeStep(row, data.views.steps),
      ),
      row.lines.map((line) => note(line)),
      element(
        "div.push",
        legend(parts.map((part) => [part, partTitle(part), formatNs(row[`${part}_ns`])])),
      ),
    ),
    stored
      ? timeline(stored, data.timelines)
      : note("This file has no timeline of this step. Make one with ", element("code", command)),
  ];
}

function coverage(data) {
  const count = Object.keys(data.timelines.steps).length;
  const isWhole = data.views.steps.rows.every((row) => row.step in data.timelines.steps);
  if (isWhole) return "";
  return ` To stay small, this file holds timelines for ${count} of the ${
    formatCount(data.steps)
  }` +
    " steps: a typical one and the slowest, marked with dots. Its totals cover every step.";
}

export function stepsSection(data) {
  const view = data.views.steps;
  if (!view) {
    const [whole] = Object.values(data.timelines?.steps ?? {});
    return whole?.tracks.length > 0 && {
      about: "This trace marks no whole step, so here is its timeline.",
      content: timeline(whole, data.timelines),
    };
  }
  const { rows, facts } = view;
  const numbered = (step) => rows.find((row) => row.step === step);
  const details = element("div.stack.inset.details");
  let chosen = null;
  const stored = rows.filter((row) => row.step in data.timelines.steps);
  const dotted = new Set(stored.length < rows.length ? stored : []);
  const canvas = stepChart({ ...view, dotted }, () => chosen, choose);
  const shortcuts = data.wanted_steps.map(numbered).filter(Boolean).map((row) => {
    const kind = row.step === data.typical_step ? "Typical" : row.warmup ? "Warm-up" : "Step";
    const text = `${kind === "Step" ? "Step" : `${kind}: step`} ${row.step}, ${
      formatNs(row.wall_ns)
    }`;
    return [
      row,
      element(
        "button",
        { onclick: () => choose(row) },
        row.slow && element("span.bad", "▼ "),
        text,
      ),
    ];
  });

  function choose(row) {
    if (!row || row === chosen) return;
    chosen = row;
    for (const [own, button] of shortcuts) button.setAttribute("aria-pressed", own === row);
    canvas.setAttribute("aria-valuenow", row.step);
    canvas.setAttribute("aria-valuetext", `Step ${row.step}, ${formatNs(row.wall_ns)}`);
    canvas.redraw();
    fill(details, stepDetails(row, data));
  }
  function chooseFromTable(row) {
    choose(row);
    canvas.focus();
  }
  choose(numbered(data.typical_step) ?? rows[0]);

  const key = legend(
    ACTIVITIES.filter((part) => rows.some((row) => row[`${part}_ns`] > 0))
      .map((part) => [part, partTitle(part), formatShare(facts[`${part}_share`])]),
  );
  if (rows.some((row) => row.slow)) {
    key.append(element("span", element("span.bad", "▼ "), "Outlier"));
  }
  return {
    about: `Choose a step to open its timeline.${coverage(data)}`,
    content: [
      key,
      canvas,
      note(view.notes.filter((text) => !/^(Their time|The time of all)/.test(text)).join(" ")),
      element("div.row", shortcuts.map(([, button]) => button)),
      details,
      foldedAway(
        "The steps as a table",
        () =>
          dataTable({ ...view, notes: [] }, { what: "step", page: 20, choose: chooseFromTable }),
      ),
    ],
    reveal: (subject) => subject && choose(numbered(Number(subject))),
  };
}
