// A tree as an icicle, and the module tree as two on one scale, forward beside backward.
import { element, fill, onKeys, withTip } from "./dom.js";
import { countOf, formatNs, formatShare, sum } from "./units.js";

const LEVEL_PX = 26;
const NARROWEST_SHARE = 0.002;

function lineOf(node) {
  return node.parent ? [...lineOf(node.parent), node] : [node];
}

/** The cells of the top's ancestors, of the top, and of all below it that is wide enough. */
function placeCells(top, key) {
  const cells = lineOf(top).map((node, level) => ({ node, level, left: 0, width: 1 }));
  for (let at = cells.length - 1; at < cells.length; ++at) {
    const { node, level, left, width } = cells[at];
    // A shared module may exceed its parent.
    const whole = Math.max(node[key], sum(node.children, (child) => child[key]));
    let next = left;
    for (const child of node.children) {
      const share = width * child[key] / whole;
      if (share >= NARROWEST_SHARE) {
        cells.push({ node: child, level: level + 1, left: next, width: share });
      }
      next += share;
    }
  }
  return cells;
}

/** A node may have a `tone` of its own. */
export function icicle(top, { tone, key }, chosen, choose) {
  const cells = placeCells(top, key);
  const ownNs = (node) => Math.max(0, node[key] - sum(node.children, (child) => child[key]));
  const current = cells.find((cell) => cell.node === chosen) ?? cells[0];
  for (const cell of cells) {
    const { node, level, left, width } = cell;
    const heat = 24 + 46 * Math.min(1, ownNs(node) / node[key]);
    cell.button = element(
      "button",
      {
        tabindex: cell === current ? 0 : -1,
        "aria-current": node === chosen ? "true" : undefined,
        "aria-label": `${node.label}, ${tone}, ${formatNs(node[key])}`,
        style: `top: ${level * LEVEL_PX}px; left: ${left * 100}%; width: ${width * 100}%;` +
          `--heat: ${heat}%;${node.tone ? `--tone: var(--${node.tone})` : ""}`,
        onclick: () => choose(node, tone),
      },
      element("span", node.name),
    );
    cell.button.cell = cell;
  }
  const levels = cells.at(-1).level + 1;
  const box = element(
    `div.icicle.${tone}`,
    {
      role: "group",
      "aria-label": tone,
      style: `height: ${levels * LEVEL_PX}px; --tone: var(--${tone})`,
    },
    cells.map((cell) => cell.button),
  );
  const go = (find) => ({ target }) => find(target.cell)?.button.focus();
  const beside = (cell, by) => {
    const other = cells[cells.indexOf(cell) + by];
    return other?.level === cell.level ? other : null;
  };
  onKeys(box, {
    ArrowLeft: go((cell) => beside(cell, -1)),
    ArrowRight: go((cell) => beside(cell, 1)),
    ArrowUp: go((cell) => cells.find((other) => other.node === cell.node.parent)),
    ArrowDown: go((cell) => cells.find((other) => other.node.parent === cell.node)),
    Escape: () => choose(top.parent ?? top, tone),
  });
  return withTip(box, ({ target }) => {
    const node = target.cell?.node;
    if (!node) return null;
    const share = formatShare(node[key] / cells[0].node[key]);
    const calls = node.calls > 0 && countOf(node.calls, "call");
    const times = `${formatNs(node[key])}, ${share} of ${tone}; ${formatNs(ownNs(node))} its own`;
    return [node.label, [node.type, calls].filter(Boolean).join(", "), times].join("\n");
  });
}

/** Zooms in on the chosen module, or on its parent if it has no children. */
export function drawIcicles(box, chosen, sides, choose) {
  const top = chosen.children.length ? chosen : chosen.parent ?? chosen;
  const shown = sides.filter(({ key }) => top[key] > 0);
  const whole = sum(shown, ({ key }) => top[key]);
  fill(
    box,
    shown.map((side) =>
      element(
        "div",
        { style: `flex: ${top[side.key] / whole} 1 0; min-width: 76px` },
        element("p.soft", element("b", side.title), ` ${formatNs(top[side.key])}`),
        icicle(top, side, chosen, choose),
      )
    ),
    !shown.length && element("p.soft", `${top.label} has no time of this kind.`),
  );
}
