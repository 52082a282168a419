// Live bytes over time, and who held them at the peak.
import { chart, drawLevel, drawText } from "./canvas.js";
import { element, note, withTip } from "./dom.js";
import { viewTables } from "./table.js";
import { formatBytes, formatNs, formatTick, ticks } from "./units.js";

const CURVE_LEFT_PX = 62;

function curveChart(curve, namesProcess) {
  const points = [];
  for (let at = 0; at < curve.buckets.length; at += 3) {
    const [index, highest, last] = curve.buckets.slice(at, at + 3);
    points.push({ ns: index * curve.bucket_ns, highest, last });
  }
  const wholeNs = points.at(-1).ns + curve.bucket_ns;
  const title = `On ${curve.device}${namesProcess ? `, ${curve.process}` : ""}`;
  const peak = `peak ${formatBytes(curve.peak_bytes)}`;
  const attributes = { "aria-label": `Live bytes. ${title}, ${peak}`, style: "height: 170px" };
  const canvas = chart(attributes, (pen, width, height, tone) => {
    const xOf = (ns) => CURVE_LEFT_PX + ns / wholeNs * (width - CURVE_LEFT_PX - 4);
    const yOf = (bytes) => height - 22 - bytes / curve.peak_bytes * (height - 32);
    for (const bytes of ticks(0, curve.peak_bytes, 5, 1024)) {
      drawLevel(pen, formatBytes(bytes), CURVE_LEFT_PX, width, yOf(bytes), tone);
    }
    const marks = ticks(0, wholeNs * 0.96, width / 110);
    for (const ns of marks) {
      drawText(pen, formatTick(ns, marks[1] ?? 1), xOf(ns), height - 9, tone("soft"), "center");
    }
    pen.beginPath();
    points.forEach(({ ns, highest, last }, at) => {
      pen.lineTo(xOf(ns), yOf(highest));
      pen.lineTo(xOf(ns + curve.bucket_ns), yOf(last));
      pen.lineTo(xOf(points[at + 1]?.ns ?? wholeNs), yOf(last));
    });
    pen.strokeStyle = pen.fillStyle = tone("optimizer");
    pen.lineJoin = "round";
    pen.stroke();
    pen.lineTo(xOf(wholeNs), yOf(0));
    pen.lineTo(xOf(0), yOf(0));
    pen.globalAlpha = 0.2;
    pen.fill();
    pen.globalAlpha = 1;
    const top = points.find(({ highest }) => highest === curve.peak_bytes);
    pen.beginPath();
    pen.arc(xOf(top.ns), yOf(top.highest), 3.5, 0, 2 * Math.PI);
    pen.fillStyle = tone("bad");
    pen.fill();
  });
  withTip(canvas, ({ offsetX }) => {
    const ns = (offsetX - CURVE_LEFT_PX) / (canvas.clientWidth - CURVE_LEFT_PX - 4) * wholeNs;
    const point = points.findLast((point) => point.ns <= ns);
    const bytes = point && (ns < point.ns + curve.bucket_ns ? point.highest : point.last);
    return point && `${formatBytes(bytes)} live\nat ${formatNs(ns)}`;
  });
  return element("div", element("h3", title, element("span.soft", ` · ${peak}`)), canvas);
}

export function memorySection({ memory, views }) {
  if (!memory?.curves.length && !views.memory?.rows.length) return null;
  const namesProcess = new Set(memory.curves.map((curve) => curve.process)).size > 1;
  return {
    about: "Live bytes from the first allocation on, and who held them at the peak.",
    content: [
      memory.curves.map((curve) => curveChart(curve, namesProcess)),
      memory.count > memory.curves.length &&
      note(`These are the ${memory.curves.length} of ${memory.count} with the highest peaks.`),
      views.memory && viewTables(views.memory, { page: 8 }),
    ],
  };
}
