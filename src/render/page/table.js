// A view's table: sortable, searchable, and shown a page at a time.
import { element, fill, meter, note, searchBox } from "./dom.js";
import { countOf, formatCell, formatCount } from "./units.js";

const LONGEST_CELL = 200;

/** Turns a table's rows into objects by column key, with `label`, `depth` and `lines` beside. */
export function unpack(table) {
  const rows = table.rows.map((cells, index) => {
    const [label, depth, lines] = table.looks?.[index] ?? [];
    const row = { label, depth: depth ?? 0, lines: lines ?? [] };
    table.columns.forEach((column, at) => (row[column.key] = cells[at]));
    return row;
  });
  return { ...table, rows };
}

function compareCells(a, b) {
  if (typeof a === "string" && typeof b === "string") {
    return a.localeCompare(b, "en", { numeric: true });
  }
  return (Number(a) || 0) - (Number(b) || 0);
}

/** The result has `search(text)` and its search `box`. With `choose`, the first cell is a link that calls it. */
export function dataTable(table, { what = "row", page = 12, choose } = {}) {
  const columns = table.columns.filter((column) => column.title);
  if (!columns.length) return sentenceList(table);
  const valueOf = (row, column) => (column === columns[0] && row.label) || row[column.key];
  const texts = columns.filter((column, at) => at === 0 || column.unit === "text");
  const body = element("tbody");
  const footer = element("div.row");
  const box = searchBox(`Search ${what}s`, () => show(page));
  box.classList.add("push");
  let order = null;

  const headers = columns.map((column) => {
    const button = element("button", { onclick: () => sortBy(column) }, column.title);
    return element(column.unit === "text" ? "th" : "th.number", { scope: "col" }, button);
  });

  function sortBy(column) {
    const first = column.unit === "text" ? 1 : -1;
    order = { column, sign: order?.column === column ? -order.sign : first };
    for (const header of headers) header.removeAttribute("aria-sort");
    const direction = order.sign > 0 ? "ascending" : "descending";
    headers[columns.indexOf(column)].setAttribute("aria-sort", direction);
    show(page);
  }

  function cell(row, column, isTree) {
    const whole = formatCell(valueOf(row, column), column.unit);
    const short = column.last_segment ? whole.split(".").at(-1) : whole;
    const text = short.length > LONGEST_CELL ? `${short.slice(0, LONGEST_CELL)}…` : short;
    const isFirst = column === columns[0];
    const onclick = (event) => {
      event.preventDefault();
      choose(row);
    };
    return element(
      column.unit !== "text" ? "td.number" : short.length > 24 ? "td.long" : "td",
      {
        title: whole === text ? undefined : whole,
        style: isFirst && isTree
          ? `padding-left: ${8 + Math.min(row.depth, 12) * 10}px`
          : undefined,
      },
      isFirst && choose ? element("a", { href: "#", onclick }, text) : text,
      column.bar && meter(row[column.key] ?? 0),
    );
  }

  function line(row, isTree) {
    const cells = columns.map((column) => cell(row, column, isTree));
    if (!row.lines.length) return element("tr", cells);
    const lines = row.lines.map((text) => element("div.soft", text));
    const below = element("tr.lines", element("td", { colspan: columns.length }, lines));
    return [element("tr.lined", cells), below];
  }

  function show(count) {
    const wanted = box.value.trim().toLowerCase();
    const has = (text) => String(text ?? "").toLowerCase().includes(wanted);
    const matches = (row) =>
      texts.some((column) => has(valueOf(row, column)) || has(row[column.key])) ||
      row.lines.some(has);
    const rows = wanted ? table.rows.filter(matches) : [...table.rows];
    if (order) {
      const { column, sign } = order;
      const key = (row) => (column.unit === "text" ? valueOf(row, column) : row[column.key]);
      rows.sort((a, b) => sign * compareCells(key(a), key(b)));
    }
    fill(body, rows.slice(0, count).map((row) => line(row, !order && !wanted)));
    more.hidden = rows.length <= count;
    more.onclick = () => show(count * 5);
    const shown = rows.length > count ? `${formatCount(count)} of ` : "";
    tally.textContent = `${shown}${countOf(rows.length, what)}${wanted ? " found" : ""}`;
  }

  const more = element("button", "Show more");
  const tally = element("span.soft", { "aria-live": "polite" });
  const isShort = table.rows.length <= Math.min(page, 5);
  show(page);
  const node = element(
    "div.stack",
    (table.title || !isShort) &&
      element("div.row", table.title && element("h3", table.title), !isShort && box),
    element("div.scroller", element("table", element("thead", element("tr", headers)), body)),
    !isShort && fill(footer, more, tally),
    table.notes?.map((text) => note(text)),
  );
  node.box = !isShort && box;
  node.search = (text) => {
    if (isShort) return;
    box.value = text;
    show(page);
  };
  return node;
}

function sentenceList(table) {
  return element(
    "div.stack",
    table.title && element("h3", table.title),
    table.rows.map((row) => element("div", row.label, row.lines.map((line) => note(line)))),
    table.notes?.map((text) => note(text)),
  );
}

/** A view's table, with its further ones folded away. The result has `search` and `box`. */
export function viewTables(view, options) {
  const first = view.rows.length ? dataTable(view, options) : null;
  const further = view.excerpts.map((table) =>
    foldedAway(table.title || "More", () => dataTable({ ...table, title: "" }))
  );
  const node = element("div.stack", first, further);
  return Object.assign(node, { search: first?.search, box: first?.box });
}

/** Builds its content when it is first opened. */
export function foldedAway(summary, build) {
  const node = element("details", element("summary", summary));
  node.addEventListener("toggle", () => node.append(build()), { once: true });
  return node;
}
