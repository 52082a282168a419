// Builds elements. Strings only ever become text nodes, so no name from a trace is read as markup.
export const { document } = globalThis;

/** `element("a.soft", { href }, "text")`. Attributes named "on..." are listeners. */
export function element(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  return fill(node, parts);
}

/** Replaces the children. Lists are flattened, and what is false or empty is left out. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

export function note(...text) {
  return element("p.soft", text);
}

export function meter(share) {
  return element("span.meter", { style: `--fill: ${Math.min(1, Math.max(0, share)) * 100}%` });
}

/** Takes pairs of a label and a text. */
export function figures(pairs) {
  const figure = ([label, text]) => element("div", element("dt", label), element("dd", text));
  return element("dl.figures", pairs.filter(Boolean).map(figure));
}

/** Takes a colour's name, a label and perhaps a value for each entry. */
export function legend(entries) {
  return element(
    "div.row.legend",
    entries.map(([tone, label, value]) =>
      element(
        "span",
        element("i", { style: `background: var(--${tone})` }),
        label,
        value && element("b", value),
      )
    ),
  );
}

/** Buttons of which one is pressed, the first to begin with. */
export function switcher(label, choices, choose) {
  const buttons = choices.map((choice, index) =>
    element("button", { "aria-pressed": index === 0, onclick: () => press(index) }, choice)
  );
  function press(index) {
    buttons.forEach((button, at) => button.setAttribute("aria-pressed", at === index));
    choose(index);
  }
  return element("div.row.push", { role: "group", "aria-label": label }, buttons);
}

export function searchBox(label, oninput) {
  return element("input", { type: "search", placeholder: label, "aria-label": label, oninput });
}

/** `handlers` maps a key's name to a function. The browser keeps its own shortcuts. */
export function onKeys(node, handlers) {
  node.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !handlers[event.key]) return;
    event.preventDefault();
    handlers[event.key](event);
  });
}

const tip = element("div.tip", { hidden: "" });

/** Follows the mouse over `node` with what `describe(event)` returns, if anything. */
export function withTip(node, describe) {
  node.addEventListener("pointermove", (event) => {
    const text = event.pointerType === "mouse" && !event.buttons && describe(event);
    tip.hidden = !text;
    if (!text) return;
    if (!tip.isConnected) document.body.append(tip);
    tip.textContent = text;
    tip.style.left = "0";
    const { clientWidth, clientHeight } = document.documentElement;
    const fitsBelow = event.clientY + tip.offsetHeight + 24 < clientHeight;
    tip.style.left = `${Math.min(event.clientX + 12, clientWidth - tip.offsetWidth - 8)}px`;
    tip.style.top = `${event.clientY + (fitsBelow ? 16 : -tip.offsetHeight - 8)}px`;
  });
  for (const type of ["pointerleave", "pointerdown"]) {
    node.addEventListener(type, () => (tip.hidden = true));
  }
  return node;
}
