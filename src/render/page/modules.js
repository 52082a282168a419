// The module tree, and what the chosen module ran.
import { element, figures, fill, note, switcher } from "./dom.js";
import { drawIcicles } from "./icicle.js";
import { dataTable, foldedAway, unpack } from "./table.js";
import { formatCount, formatNs, formatShare, sum } from "./units.js";

const TIME_KEYS = ["forward_ns", "backward_ns", "device_forward_ns", "device_backward_ns"];

/** Links the rows, which are in preorder, and returns the top. Several roots get one above them. */
function plantTree(rows) {
  const all = { name: "all modules", label: "All modules", children: [], path: "", depth: -1 };
  let last = all;
  for (const row of rows) {
    row.parent = last;
    while (row.parent.depth >= row.depth) row.parent = row.parent.parent;
    row.parent.children.push(row);
    row.children = [];
    row.label ||= row.path;
    const above = row.parent.path;
    row.name = above && row.path.startsWith(above) ? row.path.slice(above.length + 1) : row.label;
    if (/^\d+$/.test(row.name)) row.name += ` ${row.type}`;
    last = row;
  }
  for (const key of TIME_KEYS) all[key] = sum(all.children, (root) => root[key]);
  if (all.children.length > 1) return all;
  all.children[0].parent = null;
  return all.children[0];
}

function subtree(node) {
  return [node, ...node.children.flatMap(subtree)];
}

/** Sums the operators of the module and of all below it. */
function operatorTable(rows, hasDevices) {
  const byName = new Map();
  for (const { name, calls, self_ns, device_ns } of rows) {
    if (!byName.has(name)) {
      byName.set(name, { name, calls: 0, self_ns: 0, device_ns: 0, lines: [] });
    }
    const total = byName.get(name);
    total.calls += calls;
    total.self_ns += self_ns;
    total.device_ns += device_ns;
  }
  const key = hasDevices ? "device_ns" : "self_ns";
  const all = [...byName.values()].sort((a, b) => b[key] - a[key] || b.self_ns - a.self_ns);
  const whole = sum(all, (row) => row[key]);
  for (const row of all) row.share = whole && row[key] / whole;
  const columns = [
    { key: "name", title: "Operator", unit: "text" },
    { key: "calls", title: "Calls", unit: "count" },
    { key: "self_ns", title: "Self", unit: "ns" },
    { key: "device_ns", title: hasDevices && "GPU", unit: "ns" },
    { key: "share", title: hasDevices ? "Share of GPU" : "Share", unit: "share", bar: true },
  ];
  return { title: "Its operators", columns, rows: all };
}

function moduleDetails(node, data, operators, choose) {
  const keyOf = (root, path) => `${root}\n${path}`;
  const inside = new Set(subtree(node).map(({ root, path }) => keyOf(root, path)));
  const own = operators.rows.filter(({ root, path }) => inside.has(keyOf(root, path)));
  const { calls } = data.views;
  const sites = calls?.rows.filter(({ root, module }) => inside.has(keyOf(root, module))) ?? [];
  const crumbs = [];
  for (let above = node.parent; above; above = above.parent) {
    const target = above;
    crumbs.unshift(element("button", { onclick: () => choose(target) }, above.name), "›");
  }
  const hasDevices = own.some((row) => row.device_ns > 0);
  const remedy = data.is_imported ? "record_shapes=True and with_stack=True" : "--level shapes";
  return [
    element(
      "div.row",
      crumbs,
      element("h3", node.label),
      node.type && node.type !== node.label && note(node.type),
    ),
    figures([
      node.calls > 0 && ["Calls", formatCount(node.calls)],
      ["Forward", formatNs(node.forward_ns)],
      node.backward_ns > 0 && ["Backward", formatNs(node.backward_ns)],
      node.recompute_ns > 0 && ["Recomputed", formatNs(node.recompute_ns)],
      node.fused_ns > 0 && ["Estimated from fused kernels", formatNs(node.fused_ns)],
      node.self_ns > 0 && ["Its own", formatNs(node.self_ns)],
      node.device_ns > 0 && ["GPU", formatNs(node.device_ns)],
      node.device_share > 0 && ["Of all GPU time", formatShare(node.device_share)],
      node.share > 0 && ["Of all CPU time", formatShare(node.share)],
    ]),
    own.length > 0 && dataTable(
      { ...operatorTable(own, hasDevices), notes: operators.notes },
      { what: "operator", page: 6 },
    ),
    sites.length > 0 && dataTable(
      { ...calls, title: "Its shapes and source lines", rows: sites },
      { what: "call site", page: 4 },
    ),
    !calls && note("For shapes and source lines, record with ", element("code", remedy), "."),
  ];
}

export function modulesSection(data) {
  const view = data.views.modules;
  const rows = view?.rows.filter((row) => row.root) ?? [];
  if (!rows.length) return null;
  const top = plantTree(rows);
  const operators = unpack(data.module_operators);
  const icicles = element("div.icicles");
  const details = element("div.stack.inset.details");
  const hasDevices = top.device_forward_ns + top.device_backward_ns > 0;
  let chosen = top;
  let prefix = "";

  function choose(node, focusedSide) {
    chosen = node;
    const sides = [["forward", "Forward"], ["backward", "Backward"]]
      .map(([tone, title]) => ({ tone, title, key: `${prefix}${tone}_ns` }));
    const hadFocus = focusedSide || details.matches(":focus-within");
    drawIcicles(icicles, node, sides, choose);
    fill(details, moduleDetails(node, data, operators, choose));
    const current = (side) => icicles.querySelector(`.${side} [aria-current]`);
    if (hadFocus) (current(focusedSide) ?? current("icicle"))?.focus();
  }
  function chooseFromTable(row) {
    if (!row.root) return;
    choose(row, "icicle");
    icicles.scrollIntoView({ block: "center" });
  }
  choose(top);

  return {
    about: "Width is time, and a deeper colour is more time of its own. Choose one to zoom in.",
    controls: hasDevices && switcher("Time", ["CPU time", "Device time"], (index) => {
      prefix = index ? "device_" : "";
      choose(chosen);
    }),
    content: [
      icicles,
      details,
      foldedAway(
        "Every module as a table",
        () => dataTable(view, { what: "module", page: 30, choose: chooseFromTable }),
      ),
    ],
    reveal: (subject) => {
      const named = rows.filter((row) => (row.path || row.root) === subject);
      choose(named.sort((a, b) => b.self_ns - a.self_ns)[0] ?? top);
    },
  };
}
