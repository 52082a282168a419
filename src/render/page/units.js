// Quantities as the text reports spell them.

function scaled(value, step, units) {
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit + 1 < units.length; ++unit) value /= step;
  const size = Math.abs(value);
  const decimals = unit === 0 || size >= 99.95 ? 0 : size < 9.995 ? 2 : 1;
  return `${value.toFixed(decimals)} ${units[unit]}`;
}

export const formatNs = (ns) => (ns === 0 ? "0" : scaled(ns, 1000, ["ns", "µs", "ms", "s"]));
export const formatBytes = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
export const formatShare = (share) => `${(share * 100).toFixed(1)}%`;
export const formatCount = (count) => Math.round(count).toLocaleString("en-US");
export const countOf = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

const FORMATS = {
  ns: formatNs,
  bytes: formatBytes,
  share: formatShare,
  count: formatCount,
  decimal: (value) => value.toFixed(2),
  flops: (flops) => scaled(flops, 1000, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP"]),
  flop_rate: (rate) => `${FORMATS.flops(rate)}/s`,
  text: String,
};

export function formatCell(value, unit) {
  if (value === null || value === undefined) return unit === "text" ? "" : "–";
  if (typeof value === "boolean") return value ? "yes" : "";
  if (typeof value === "number") return FORMATS[unit](value);
  return typeof value === "string" ? value : JSON.stringify(value);
}

export const sum = (items, of) => items.reduce((total, item) => total + (of(item) ?? 0), 0);
export const largest = (items, of) =>
  items.reduce((most, item) => Math.max(most, of(item) ?? 0), 0);
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** The least of 1, 2, 5, 10, 20 and so on that is at least `rough`. */
export function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, rough)));
  return power * [1, 2, 5, 10].find((size) => size * power >= rough);
}

/** Round values from `from` to `to`, about `count` of them. With `base` 1024, round as bytes. */
export function ticks(from, to, count, base = 1000) {
  const rough = Math.max(1, (to - from) / Math.max(1, count));
  const unit = base ** Math.floor(Math.log(rough) / Math.log(base));
  const step = unit * Math.min(base, roundStep(rough / unit));
  const all = [];
  for (let at = Math.ceil(from / step) * step; at <= to; at += step) all.push(at);
  return all;
}

/** Has as many digits as it takes to tell a tick from the next, which is `gap` away. */
export function formatTick(ns, gap) {
  const power = clamp(Math.floor(Math.log10(Math.max(Math.abs(ns), 1)) / 3), 0, 3);
  const decimals = clamp(Math.ceil(3 * power - Math.log10(gap) - 1e-9), 0, 9);
  const unit = ["ns", "µs", "ms", "s"][power];
  return ns === 0 ? "0" : `${(ns / 1000 ** power).toFixed(decimals)} ${unit}`;
}
