// The samples of Python: a flame graph that goes on into modules and operators, and the call tree.
import { element, fill, switcher } from "./dom.js";
import { icicle } from "./icicle.js";
import { dataTable, foldedAway, unpack } from "./table.js";
import { countOf } from "./units.js";

const TONES = { function: "optimizer", module: "forward", operator: "backward", phase: "data" };

/** Links the rows, which are in preorder, and returns those that stand for groups of threads. */
function linkCalls(rows) {
  const line = [];
  for (const row of rows) {
    line.length = row.depth;
    row.parent = line.at(-1) ?? null;
    row.parent?.children.push(row);
    line.push(Object.assign(row, {
      children: [],
      label: row.name,
      tone: TONES[row.type] ?? "other",
      type: [row.source, countOf(row.samples, "sample")].filter(Boolean).join(", "),
    }));
  }
  return rows.filter((row) => !row.parent);
}

export function pythonSection(data) {
  const rows = data.views.python && data.flame_graph ? unpack(data.flame_graph).rows : [];
  const groups = linkCalls(rows).slice(0, 5);
  if (!groups.length) return null;
  const graph = element("div");

  function choose(node, hadFocus) {
    const top = node.children.length ? node : node.parent ?? node;
    fill(graph, icicle(top, { tone: "time", key: "total_ns" }, node, choose));
    if (hadFocus) graph.querySelector("[aria-current]")?.focus();
  }
  choose(groups[0]);

  return {
    about: "Sampled stacks: functions in green, the modules that they call in blue, operators in " +
      "orange. Choose one to zoom in.",
    controls: groups.length > 1 &&
      switcher("Threads", groups.map((group) => group.name), (index) => choose(groups[index])),
    content: [
      graph,
      foldedAway(
        "Every function as a table",
        () => dataTable(data.views.python, { what: "function", page: 30 }),
      ),
    ],
    reveal: (subject) => {
      const named = rows.filter((row) => row.name === subject);
      choose(named.sort((a, b) => b.total_ns - a.total_ns)[0] ?? groups[0]);
    },
  };
}
