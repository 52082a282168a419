// A heat map of ranks by steps, and the ranks view's tables.
import { chart, drawBox, drawText } from "./canvas.js";
import { element, legend, note, onKeys, switcher, withTip } from "./dom.js";
import { viewTables } from "./table.js";
import { clamp, formatNs, roundStep } from "./units.js";

const HEAT_LEFT_PX = 62;

/** How far each cell is from its step's median rank, as a share of the step; 0.25 is full colour. */
function deviations(heat, values) {
  const width = heat.steps.length;
  const middle = (all, column) => {
    const known = heat.ranks.map((_, row) => all[row * width + column]).filter((ns) => ns !== null)
      .sort((a, b) => a - b);
    return (known[known.length >> 1] + known[(known.length - 1) >> 1]) / 2;
  };
  const medians = heat.steps.map((_, column) => middle(values, column));
  const walls = heat.steps.map((_, column) => middle(heat.parts.Wall, column));
  return values.map((ns, at) =>
    ns === null ? null : {
      ns,
      median: medians[at % width],
      share: (ns - medians[at % width]) / (walls[at % width] || 1),
    }
  );
}

function heatMap(heat) {
  const { ranks, steps } = heat;
  const parts = Object.entries(heat.parts)
    .map(([title, values]) => ({ title, cells: deviations(heat, values) }));
  const rowPx = clamp(Math.floor(420 / ranks.length), 2, 28);
  const readout = element("p.soft.readout", { "aria-live": "polite" });
  let part = parts[0];
  let chosen = null;

  const canvas = chart(
    {
      tabindex: 0,
      role: "application",
      "aria-label": "Heat map of ranks by steps. Arrow keys move between cells.",
      style: `height: ${ranks.length * rowPx + 20}px`,
    },
    (pen, width, height, tone) => {
      const px = (width - HEAT_LEFT_PX) / steps.length;
      const gap = Math.min(px, rowPx) > 6 ? 1 : 0;
      part.cells.forEach((cell, at) => {
        const column = at % steps.length;
        const [left, right] = [column, column + 1].map((edge) =>
          Math.round(HEAT_LEFT_PX + edge * px)
        );
        const box = [left, Math.floor(at / steps.length) * rowPx, right - left - gap, rowPx - gap];
        if (cell) {
          drawBox(pen, ...box, tone("well"));
          drawBox(
            pen,
            ...box,
            tone(cell.share > 0 ? "bad" : "forward"),
            Math.min(1, Math.abs(cell.share) * 4),
          );
        }
        pen.strokeStyle = tone("text");
        if (at === chosen) pen.strokeRect(...box);
      });
      ranks.forEach((rank, row) => {
        if (row % roundStep(14 / rowPx)) return;
        drawText(
          pen,
          `rank ${rank}`,
          HEAT_LEFT_PX - 8,
          Math.max(6, (row + 0.5) * rowPx),
          tone("soft"),
          "right",
        );
      });
      steps.forEach((step, column) => {
        if (column % roundStep(56 / px)) return;
        const label = column ? step : `step ${step}`;
        drawText(
          pen,
          label,
          HEAT_LEFT_PX + (column + 0.5) * px,
          height - 8,
          tone("soft"),
          "center",
        );
      });
    },
  );
  function describe(at) {
    const cell = part.cells[at];
    const when = `${heat.run > 1 ? `${heat.run} steps from` : "step"} ${steps[at % steps.length]}`;
    const where = `Rank ${ranks[Math.floor(at / steps.length)]}, ${when}`;
    if (!cell) return `${where}\nNot recorded`;
    return `${where}\n${part.title} ${formatNs(cell.ns)}; the ranks' median is ${
      formatNs(cell.median)
    }`;
  }
  function choose(at) {
    if (at === null || at < 0 || at >= part.cells.length) return;
    chosen = at;
    readout.textContent = describe(at).replace("\n", ": ");
    canvas.redraw();
  }
  function cellAt({ offsetX, offsetY }) {
    const column = Math.floor(
      (offsetX - HEAT_LEFT_PX) / (canvas.clientWidth - HEAT_LEFT_PX) * steps.length,
    );
    const row = Math.floor(offsetY / rowPx);
    return column >= 0 && column < steps.length && row < ranks.length
      ? row * steps.length + column
      : null;
  }
  const by = (cells) => () => choose(chosen === null ? 0 : chosen + cells);
  onKeys(canvas, {
    ArrowLeft: by(-1),
    ArrowRight: by(1),
    ArrowUp: by(-steps.length),
    ArrowDown: by(steps.length),
  });
  canvas.addEventListener("click", (click) => choose(cellAt(click)));
  withTip(canvas, (pointer) => cellAt(pointer) !== null && describe(cellAt(pointer)));
  const controls = switcher("Part of the step", parts.map(({ title }) => title), (index) => {
    part = parts[index];
    choose(chosen);
    canvas.redraw();
  });
  const key = legend([["bad", "Longer than the median rank"], ["forward", "Shorter"]]);
  return [
    element("div.row", key, note("Full colour is a quarter of the step."), controls),
    canvas,
    readout,
  ];
}

export function ranksSection({ heat, views }) {
  if (!heat && !(views.ranks?.rows.length > 1)) return null;
  return {
    about:
      "Every rank's step lasts as long as the straggler's. Busy leaves out the wait for the others.",
    content: [heat && heatMap(heat), views.ranks && viewTables(views.ranks)],
  };
}
