// One step's threads and streams, with zoom and search.
import { chart, CHART_FONT, drawBox, drawText } from "./canvas.js";
import { element, note, onKeys, searchBox, withTip } from "./dom.js";
import { clamp, countOf, formatCount, formatNs, formatTick, largest, ticks } from "./units.js";

const ROW_PX = 17;
const TITLE_PX = 20;
const AXIS_PX = 22;
const NARROWEST_NS = 200;

// In the order of Activity in model/event.h.
export const ACTIVITIES = ["data", "forward", "backward", "optimizer", "gc", "compile", "other"];

/** A row is stored as five numbers an event: see timelines.cpp. */
function decodeRow(numbers, texts, kinds, top) {
  const events = [];
  for (let at = 0, end = 0; at < numbers.length; at += 5) {
    const [gap, ns, name, look, about] = numbers.slice(at, at + 5);
    const start = end + gap;
    end = start + ns;
    events.push({
      start,
      end,
      top,
      name: texts[name],
      about: texts[about],
      kind: kinds[Math.floor(look / ACTIVITIES.length)],
      activity: ACTIVITIES[look % ACTIVITIES.length],
    });
  }
  return { top, events };
}

function layOut(step, texts, kinds) {
  const titles = [];
  const rows = [];
  let top = AXIS_PX;
  // A stream is one row and a thread is many, so streams would be out of sight below the threads.
  const tracks = step.tracks.toSorted((a, b) => a.process - b.process || b.is_stream - a.is_stream);
  for (const track of tracks) {
    titles.push({ top, name: texts[track.name] });
    top += TITLE_PX;
    for (const numbers of track.rows) {
      rows.push(decodeRow(numbers, texts, kinds, top));
      top += ROW_PX;
    }
    top += 4;
  }
  return { titles, rows, height: top, stepNs: step.ns };
}

/** The index of the first event that ends at or after `ns`. */
function firstFrom(events, ns) {
  let low = 0;
  for (let high = events.length; low < high;) {
    const middle = (low + high) >> 1;
    if (events[middle].end < ns) low = middle + 1;
    else high = middle;
  }
  return low;
}

function describeEvent(event) {
  const when = `${event.kind}, ${formatNs(event.end - event.start)}, at ${formatNs(event.start)}`;
  return [event.name, when, event.about].filter(Boolean).join("\n");
}

/** Drags pan, and two fingers or the wheel zoom. Positions are shares of the canvas's width. */
function onGestures(canvas, { pan, zoom, pick }) {
  const pointers = new Map();
  let travel = 0;
  canvas.addEventListener("pointerdown", (event) => {
    pointers.set(event.pointerId, event.offsetX);
    canvas.setPointerCapture(event.pointerId);
    travel = 0;
  });
  canvas.addEventListener("pointermove", (event) => {
    const before = pointers.get(event.pointerId);
    if (before === undefined) return;
    const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
    const apart = (x) => Math.max(10, Math.abs(x - other));
    if (other === undefined) pan((before - event.offsetX) / canvas.clientWidth);
    else zoom(apart(event.offsetX) / apart(before), other / canvas.clientWidth);
    travel += Math.abs(before - event.offsetX);
    pointers.set(event.pointerId, event.offsetX);
  });
  for (const type of ["pointerup", "pointercancel"]) {
    canvas.addEventListener(type, (event) => pointers.delete(event.pointerId));
  }
  canvas.addEventListener("click", (event) => travel < 4 && pick(event, event.detail > 1));
  canvas.addEventListener("wheel", (event) => {
    const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (!isSideways && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    if (isSideways) pan(event.deltaX / canvas.clientWidth);
    else zoom(2 ** (-clamp(event.deltaY, -40, 40) / 60), event.offsetX / canvas.clientWidth);
  }, { passive: false });
}

function drawRow(pen, row, y, view, width, tone) {
  const scale = width / (view.to - view.from);
  let paintedUntil = -1;
  for (let at = firstFrom(row.events, view.from); row.events[at]?.start <= view.to; ++at) {
    const event = row.events[at];
    const x = Math.max(0, (event.start - view.from) * scale);
    const right = Math.min(width, (event.end - view.from) * scale);
    const isFound = view.found?.has(event);
    if (right < paintedUntil && !isFound && event !== view.chosen) continue;
    const px = Math.max(1, right - x - (right - x > 3 ? 1 : 0));
    paintedUntil = x + px;
    const isFrame = event.kind === "module" || event.kind === "phase";
    const isFaded = view.found && !isFound;
    const alpha = isFaded ? 0.12 : isFound || px < 3 ? 0.75 : isFrame ? 0.6 : 0.36;
    drawBox(pen, x, y, px, ROW_PX - 1, tone(isFound && px < 3 ? "bad" : event.activity), alpha);
    if (event === view.chosen) {
      pen.strokeStyle = tone("text");
      pen.strokeRect(x + 0.5, y + 0.5, px - 1, ROW_PX - 2);
    }
    if (px < 28) continue;
    let text = event.name;
    const needed = pen.measureText(text).width;
    if (needed > px - 6) {
      // A module's path is told from others by its end.
      const room = Math.max(1, Math.floor(text.length * (px - 18) / needed));
      text = event.kind === "module" ? `…${text.slice(-room)}` : `${text.slice(0, room)}…`;
    }
    drawText(pen, text, x + 3, y + ROW_PX / 2, tone(isFaded ? "soft" : "text"));
  }
}

function drawTimeline(pen, layout, scrolled, view, width, height, tone) {
  const marks = ticks(view.from, view.to, width / 120);
  const xOf = (ns) => Math.round((ns - view.from) / (view.to - view.from) * width);
  const isVisible = ({ top }) => top - scrolled > 0 && top - scrolled < height;
  for (const ns of marks) drawBox(pen, xOf(ns), 0, 1, height, tone("line"), 0.6);
  // Device work may run on long after the step that launched it.
  const afterX = Math.max(0, xOf(layout.stepNs));
  if (afterX < width) drawBox(pen, afterX, 0, width - afterX, height, tone("text"), 0.06);
  if (afterX < width - 90) {
    drawText(pen, "after the step", width - 6, height - 10, tone("soft"), "right");
  }
  for (const row of layout.rows.filter(isVisible)) {
    drawRow(pen, row, row.top - scrolled, view, width, tone);
  }
  pen.font = `600 ${CHART_FONT}`;
  for (const { top, name } of layout.titles.filter(isVisible)) {
    drawBox(pen, 0, top - scrolled - 1, width, 1, tone("line"));
    drawText(pen, name, 6, top - scrolled + TITLE_PX / 2, tone("soft"));
  }
  pen.font = CHART_FONT;
  drawBox(pen, 0, 0, width, AXIS_PX, tone("well"));
  const gap = marks.length > 1 ? marks[1] - marks[0] : view.to - view.from;
  for (const ns of marks.filter((ns) => xOf(ns) < width - 44)) {
    drawText(pen, formatTick(ns, gap), xOf(ns) + 4, AXIS_PX / 2, tone("soft"));
  }
}

export function timeline(step, { texts, kinds }) {
  const layout = layOut(step, texts, kinds);
  const whole = Math.max(
    NARROWEST_NS,
    step.ns,
    largest(layout.rows, (row) => row.events.at(-1)?.end),
  );
  const view = { from: 0, to: whole, chosen: null, found: null };
  const canvas = chart(
    {
      tabindex: 0,
      role: "application",
      "aria-label": "Timeline. Arrow keys move between events, plus and minus zoom.",
      style: `height: min(${layout.height}px, 598px, 75vh - 2px)`,
    },
    (pen, ...rest) => drawTimeline(pen, layout, frame.scrollTop, view, ...rest),
  );
  const frame = element(
    "div.timeline",
    { onscroll: canvas.redraw },
    element("div", { style: `height: ${layout.height}px` }, canvas),
  );
  const readout = element("p.soft.readout", { "aria-live": "polite" });
  const tally = element("span.soft", { "aria-live": "polite" });
  const range = element("span.soft.push.range");

  function show(from, span) {
    span = clamp(span, NARROWEST_NS, whole);
    view.from = clamp(from, 0, whole - span);
    view.to = view.from + span;
    range.textContent = `${formatNs(span)} in view`;
    canvas.redraw();
  }
  const pan = (share) => show(view.from + share * (view.to - view.from), view.to - view.from);
  function zoom(factor, at) {
    const span = view.to - view.from;
    const { chosen } = view;
    at ??= chosen ? clamp(((chosen.start + chosen.end) / 2 - view.from) / span, 0, 1) : 0.5;
    const next = clamp(span / factor, NARROWEST_NS, whole);
    show(view.from + at * (span - next), next);
  }
  function choose(event, zoomsIn) {
    if (!event) return;
    view.chosen = event;
    readout.textContent = describeEvent(event).replaceAll("\n", " · ");
    const span = zoomsIn ? (event.end - event.start) * zoomsIn : view.to - view.from;
    const isOutside = event.end < view.from || event.start > view.to;
    if (zoomsIn || isOutside) {
      show((event.start + event.end - Math.max(span, NARROWEST_NS)) / 2, span);
    }
    const lowest = event.top + 2 * ROW_PX - frame.clientHeight;
    frame.scrollTop = clamp(frame.scrollTop, lowest, event.top - AXIS_PX - TITLE_PX);
    canvas.redraw();
  }
  function eventAt({ offsetX, offsetY }) {
    const y = offsetY + frame.scrollTop;
    const row = offsetY > AXIS_PX && layout.rows.find(({ top }) => top <= y && y < top + ROW_PX);
    if (!row) return null;
    const pixel = (view.to - view.from) / canvas.clientWidth;
    const ns = view.from + offsetX * pixel;
    const near = [0, pixel].map((slack) => [row.events[firstFrom(row.events, ns - slack)], slack]);
    return near.find(([event, slack]) => event?.start <= ns + slack)?.[0];
  }
  function move(across, down) {
    const { chosen } = view;
    const at = chosen ? layout.rows.findIndex(({ top }) => top === chosen.top) + down : 0;
    const events = layout.rows[at]?.events ?? [];
    if (chosen && across) return choose(events[events.indexOf(chosen) + across]);
    choose(events[firstFrom(events, (chosen?.start ?? view.from) + 1)] ?? events.at(-1));
  }

  let matches = [];
  const box = searchBox("Find in this step", () => {
    const wanted = box.value.trim().toLowerCase();
    const all = wanted ? layout.rows.flatMap((row) => row.events) : [];
    matches = all.filter((event) => event.name.toLowerCase().includes(wanted))
      .sort((a, b) => a.start - b.start);
    view.found = wanted ? new Set(matches) : null;
    tally.textContent = wanted && `${formatCount(matches.length)} found`;
    canvas.redraw();
  });
  onKeys(box, {
    Enter: ({ shiftKey }) => {
      if (!matches.length) return;
      const now = matches.indexOf(view.chosen);
      const next = (shiftKey ? Math.max(now, 0) - 1 + matches.length : now + 1) % matches.length;
      choose(matches[next], 4);
      tally.textContent = `${formatCount(next + 1)} of ${formatCount(matches.length)} found`;
    },
  });
  onKeys(canvas, {
    "+": () => zoom(2),
    "=": () => zoom(2),
    "-": () => zoom(0.5),
    "0": () => show(0, whole),
    Enter: () => choose(view.chosen, 1.1),
    ArrowLeft: ({ shiftKey }) => (shiftKey ? pan(-0.25) : move(-1, 0)),
    ArrowRight: ({ shiftKey }) => (shiftKey ? pan(0.25) : move(1, 0)),
    ArrowUp: () => move(0, -1),
    ArrowDown: () => move(0, 1),
  });
  onGestures(canvas, { pan, zoom, pick: (click, twice) => choose(eventAt(click), twice && 1.1) });
  withTip(canvas, (pointer) => eventAt(pointer) && describeEvent(eventAt(pointer)));
  show(0, whole);
  readout.textContent = "Drag to pan. Ctrl with the wheel, a pinch or a double click zooms.";

  return element(
    "div.stack",
    element(
      "div.row",
      box,
      tally,
      range,
      element("button", { "aria-label": "Zoom out", onclick: () => zoom(0.5) }, "−"),
      element("button", { "aria-label": "Zoom in", onclick: () => zoom(2) }, "+"),
      element("button", { onclick: () => show(0, whole) }, "Fit"),
    ),
    frame,
    readout,
    step.left_out > 0 &&
      note(
        `To keep this file small, the shortest ${countOf(step.left_out, "event")} are left out.`,
      ),
  );
}
