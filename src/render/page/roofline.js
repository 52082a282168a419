// Each product's rate against its intensity, under the limits of memory and of compute.
import { chart, drawLevel, drawText } from "./canvas.js";
import { element, legend, withTip } from "./dom.js";
import { viewTables } from "./table.js";
import { formatCell, formatNs, formatShare } from "./units.js";

const ROOFLINE_LEFT_PX = 96;

/** The powers of ten that enclose the values. */
function decades(values) {
  const low = Math.floor(Math.log10(Math.min(...values)) - 0.1);
  const high = Math.ceil(Math.log10(Math.max(...values)) + 0.1);
  return Array.from({ length: high - low + 1 }, (_, at) => 10 ** (low + at));
}

function rooflineChart(points, { peak_flops_per_s, peak_bytes_per_s: bandwidth }) {
  const peaks = Object.entries(peak_flops_per_s);
  const ridges = bandwidth ? peaks.map(([, rate]) => rate / bandwidth) : [];
  const xs = decades([...points.map((row) => row.intensity), ...ridges]);
  const ys = decades([...points.map((row) => row.flops_per_s), ...peaks.map(([, rate]) => rate)]);
  const longest = Math.max(...points.map((row) => row.time_ns));
  const along = (value, marks) => Math.log10(value / marks[0]) / (marks.length - 1);
  let dots = [];
  const attributes = { "aria-label": "Roofline: FLOP/s against FLOP/B", style: "height: 300px" };
  const canvas = chart(attributes, (pen, width, height, tone) => {
    const xOf = (x) => ROOFLINE_LEFT_PX + along(x, xs) * (width - ROOFLINE_LEFT_PX - 40);
    const yOf = (y) => height - 22 - along(y, ys) * (height - 32);
    for (const y of ys) {
      drawLevel(pen, formatCell(y, "flop_rate"), ROOFLINE_LEFT_PX, width, yOf(y), tone);
    }
    for (const x of xs) drawText(pen, `${x} FLOP/B`, xOf(x), height - 9, tone("soft"), "center");
    pen.strokeStyle = tone("bad");
    for (const [dtype, rate] of peaks) {
      const first = bandwidth ? Math.max(xs[0], ys[0] / bandwidth) : xs[0];
      pen.beginPath();
      pen.moveTo(xOf(first), yOf(bandwidth ? first * bandwidth : rate));
      if (bandwidth) pen.lineTo(xOf(rate / bandwidth), yOf(rate));
      pen.lineTo(width, yOf(rate));
      pen.stroke();
      drawText(pen, `${dtype} peak`, width - 4, yOf(rate) - 8, tone("bad"), "right");
    }
    dots = points.map((row) => ({ row, x: xOf(row.intensity), y: yOf(row.flops_per_s) }));
    pen.globalAlpha = 0.7;
    for (const { row, x, y } of dots) {
      pen.beginPath();
      pen.arc(x, y, 3 + 7 * Math.sqrt(row.time_ns / longest), 0, 2 * Math.PI);
      pen.fillStyle = tone(row.tone);
      pen.fill();
    }
  });
  return withTip(canvas, ({ offsetX, offsetY }) => {
    const distance = ({ x, y }) => Math.hypot(x - offsetX, y - offsetY);
    const [near] = dots.filter((dot) => distance(dot) < 12).sort((a, b) =>
      distance(a) - distance(b)
    );
    if (!near) return null;
    const { name, time_ns, attainable_share } = near.row;
    const share = attainable_share === null ? "" : `, at ${formatShare(attainable_share)} of peak`;
    return `${name}\n${formatNs(time_ns)}${share}`;
  });
}

export function rooflineSection({ views: { roofline } }) {
  if (!roofline) return null;
  const points = [
    ...roofline.excerpts.flatMap(({ rows }) => rows).map((row) => ({ ...row, tone: "backward" })),
    ...roofline.rows.map((row) => ({ ...row, tone: "forward" })),
  ].filter((row) => row.intensity > 0 && row.flops_per_s > 0);
  const excerpts = roofline.excerpts.map((table) => ({ ...table, title: "By module" }));
  const tables = viewTables({ ...roofline, excerpts }, { what: "row", page: 8 });
  return {
    about: "How near each operator and module comes to the machine's limit. Area is time.",
    controls: tables.box,
    content: [
      points.length > 0 && element(
        "div",
        rooflineChart(points, roofline.facts),
        legend([["forward", "Operator"], ["backward", "Module"]]),
      ),
      tables,
    ],
  };
}
