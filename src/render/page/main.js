// Lays the report out: a heading, the findings, then a section for each kind of data it holds.
import { redrawCharts } from "./canvas.js";
import { changesSection, diffFigures } from "./diff.js";
import { document, element, figures, note } from "./dom.js";
import { findingsSection, warningsBox } from "./findings.js";
import { memorySection } from "./memory.js";
import { modulesSection } from "./modules.js";
import { pythonSection } from "./python.js";
import { ranksSection } from "./ranks.js";
import { rooflineSection } from "./roofline.js";
import { stepsSection } from "./steps.js";
import { unpack, viewTables } from "./table.js";
import { countOf, formatCount, formatNs, formatShare } from "./units.js";

/** A section that is one view's tables. */
function plainSection(name, about, options) {
  return ({ views }) => {
    if (!views[name]) return null;
    const tables = viewTables(views[name], options);
    return { about, controls: tables.box, content: tables, reveal: tables.search };
  };
}

// Each returns null without data. `reveal(subject)` brings up what a finding is about.
const SECTIONS = [
  ["findings", "Findings", findingsSection],
  ["changes", "Changes", changesSection],
  ["diff", "Everything compared", plainSection("diff", "", { page: 25 })],
  ["steps", "Steps", stepsSection],
  ["modules", "Modules", modulesSection],
  ["python", "Python", pythonSection],
  [
    "ops",
    "Operators",
    plainSection("ops", "Self time leaves out the calls nested in it.", { what: "operator" }),
  ],
  ["calls", "Call sites", plainSection("calls", "", { what: "call site", page: 6 })],
  ["roofline", "Roofline", rooflineSection],
  ["gpu", "GPU", plainSection("gpu", "What each device did with its time.")],
  ["kernels", "Kernels", plainSection("kernels", "", { what: "kernel" })],
  ["stalls", "Stalls", plainSection("stalls", "Where the CPU waited for a device.", { page: 6 })],
  ["memory", "Memory", memorySection],
  ["compiles", "Compilations", plainSection("compiles", "", { what: "compilation", page: 6 })],
  ["ranks", "Ranks", ranksSection],
  ["collectives", "Collectives", plainSection("collectives", "", { what: "group" })],
  [
    "processes",
    "Processes",
    (data) => data.views.processes?.rows.length > 1 && plainSection("processes", "")(data),
  ],
];

function themeButton() {
  const { classList } = document.documentElement;
  const system = globalThis.matchMedia("(prefers-color-scheme: dark)");
  const button = element("button", { onclick: () => apply(!classList.contains("dark")) });
  function apply(isDark) {
    classList.toggle("dark", isDark);
    button.textContent = isDark ? "Light" : "Dark";
    button.setAttribute("aria-label", `Use the ${button.textContent.toLowerCase()} theme`);
    redrawCharts();
  }
  system.addEventListener("change", () => apply(system.matches));
  apply(system.matches);
  return button;
}

function recordingFigures(data) {
  const { steps, processes } = data.views;
  return [
    ["Recorded", formatNs(data.wall_ns)],
    data.steps > 0 && ["Steps", formatCount(data.steps)],
    steps && ["Median step", formatNs(steps.facts.median_ns)],
    processes?.rows.length > 1 && ["Processes", formatCount(processes.rows.length)],
    data.recorder_share !== null &&
    ["Est. overhead", formatShare(data.recorder_share)],
  ];
}

function heading(data) {
  const title = data.title + (data.more_traces ? ` and ${countOf(data.more_traces, "other")}` : "");
  document.title = `${title} · opscope`;
  const shown = data.views.diff ? diffFigures(data.views.diff) : recordingFigures(data);
  return element("div.heading", element("h1", title), figures(shown));
}

function drawPage(data) {
  for (const [name, view] of Object.entries(data.views)) {
    data.views[name] = { ...unpack(view), excerpts: view.excerpts.map(unpack) };
  }
  // Last to first, since the findings link to the sections that exist.
  const built = new Map();
  const nodes = [];
  const links = [];
  for (const [id, title, build] of SECTIONS.toReversed()) {
    const section = build(data, built);
    if (!section) continue;
    built.set(id, { ...section, title });
    const name = element("div", element("h2", title), section.about && note(section.about));
    const top = element("div.row", name, section.controls);
    nodes.unshift(
      element("section", { id, tabindex: -1, "aria-label": title }, top, section.content),
    );
    links.unshift(element("a", { href: `#${id}` }, title));
  }
  nodes.splice(
    built.has("findings") || built.has("changes") ? 1 : 0,
    0,
    warningsBox(data.warnings),
  );
  document.body.append(
    element(
      "header.top",
      element("div", element("span.brand", "opscope"), element("nav", links), themeButton()),
    ),
    element(
      "main",
      heading(data),
      nodes,
      note(`Made by opscope ${data.version}. This file is complete, and uses no network.`),
    ),
  );
}

drawPage(JSON.parse(document.getElementById("data").textContent));
