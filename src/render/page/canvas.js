// Canvases that stay sharp, and redraw when their size or the theme changes.
import { document, element } from "./dom.js";

const { getComputedStyle, requestAnimationFrame, ResizeObserver } = globalThis;

export const CHART_FONT = "11px system-ui, sans-serif";

/** Calls `draw(pen, width, height, tone)`, where `tone("soft")` is a colour of the theme. */
export function chart(attributes, draw) {
  const canvas = element("canvas", { role: "img", ...attributes });
  let isDue = false;
  function paint() {
    isDue = false;
    const { clientWidth: width, clientHeight: height } = canvas;
    if (!width || !height) return;
    canvas.width = Math.round(width * globalThis.devicePixelRatio);
    canvas.height = Math.round(height * globalThis.devicePixelRatio);
    const pen = canvas.getContext("2d");
    pen.scale(canvas.width / width, canvas.height / height);
    pen.font = CHART_FONT;
    pen.textBaseline = "middle";
    const style = getComputedStyle(canvas);
    const tones = {};
    draw(pen, width, height, (name) => (tones[name] ??= style.getPropertyValue(`--${name}`)));
  }
  canvas.redraw = () => {
    if (!isDue) requestAnimationFrame(paint);
    isDue = true;
  };
  new ResizeObserver(paint).observe(canvas);
  return canvas;
}

export function redrawCharts() {
  for (const canvas of document.querySelectorAll("canvas")) canvas.redraw();
}

export function drawText(pen, text, x, y, color, align = "left") {
  pen.fillStyle = color;
  pen.textAlign = align;
  pen.fillText(text, x, y);
}

export function drawBox(pen, x, y, width, height, color, alpha = 1) {
  pen.fillStyle = color;
  pen.globalAlpha = alpha;
  pen.fillRect(x, y, width, height);
  pen.globalAlpha = 1;
}

/** A labelled line across the plot. */
export function drawLevel(pen, label, left, right, y, tone) {
  drawBox(pen, left, Math.round(y), right - left, 1, tone("line"));
  drawText(pen, label, left - 8, y, tone("soft"), "right");
}
