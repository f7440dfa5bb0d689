// Each class's or tag's share of the rows, or the mean, overall and by a column.

import { auditButton } from "./audit.js";
import { count, empty, figure, fill, h, offer, wrappable } from "./dom.js";
import { isNumber, currentName } from "./labels.js";
import { app, get } from "./server.js";

const FIRST_AUDITS = 50;
let per = ""; // kept while other screens are open

/** Write a value. An interval's ends are rounded outwards. */
function text(value, row, round = Math.round) {
  if (!isNumber()) return `${(round(+(1000 * value).toFixed(6)) / 10).toFixed(1)}%`;
  const width = row.high - row.low;
  if (!width) return figure(value);
  const digits = Math.min(Math.max(1 - Math.floor(Math.log10(width)), 0), 20);
  return (round(value * 10 ** digits) / 10 ** digits).toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

function range(row) {
  if (row.low === null) return "no interval";
  return row.low === row.high ? "exact" : `${text(row.low, row, Math.floor)} to ${text(row.high, row, Math.ceil)}`;
}

function table(rows, heading, key) {
  const values = rows.flatMap((row) => [row.estimate, row.low, row.high]).filter((value) => value !== null);
  const [least, most] = [isNumber() ? Math.min(...values) : 0, Math.max(...values)];
  const place = (value) => (100 * (value - least)) / (most - least || 1);
  const drawing = ({ estimate, low, high }) =>
    h(
      estimate === null ? "span.interval.unknown" : "span.interval",
      { "aria-hidden": "true" },
      low !== null && h("span.range", { style: { left: `${place(low)}%`, width: `${place(high) - place(low)}%` } }),
      estimate !== null && h("span.point", { style: { left: `${place(estimate)}%` } }),
    );
  const line = (row) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, wrappable(row[key]), key === "part" && h("small", {}, count(row.n_audited, "audit row"))),
      h("td", {}, row.estimate === null ? "–" : text(row.estimate, row), h("small", {}, range(row))),
      h("td", {}, drawing(row)),
    );
  const headers = [heading, `${isNumber() ? "Mean" : "Share"}, with its 95% interval`];
  const head = h("tr", {}, headers.map((title, at) => h("th", { scope: "col", colspan: at + 1 }, title)));
  return h("table.shares", {}, h("thead", {}, head), h("tbody", {}, rows.map(line)));
}

const moreButton = (wanted) => !app.state.find && auditButton(wanted, (n) => `Label ${count(n, "random row")}`);

export function sharesSection() {
  const noun = app.state.task === "tags" ? "Tag" : "Class";
  const columns = h("select", { "aria-label": "Split by", hidden: true, onchange: () => ((per = columns.value), section.update()) });
  const names = h("select", { "aria-label": noun, hidden: true, onchange: draw });
  const body = fill(h("div.stack"), empty("Working it out…"));
  let [found, fetched, isFetching, drawnIn] = [null, null, false, 0];

  function draw() {
    const { lines, more, column, round } = found;
    const rows = found.rows.map((row) => ({ ...row, name: currentName(row.name, round) }));
    offer(columns, [["", "All rows together"], ...found.columns.map((name) => [name, `By ${name}`])], per);
    offer(names, rows.filter((row) => row.part === "all").map(({ name }) => [name, name]), currentName(names.value, drawnIn));
    drawnIn = app.state.round;
    columns.hidden = !found.columns.length || !rows.length;
    names.hidden = !column || isNumber();
    if (!rows.length) {
      fill(body, empty("No estimate yet", ...lines, moreButton(FIRST_AUDITS)));
      return;
    }
    const drawn = column || isNumber() ? table(rows.filter((row) => row.name === names.value), column || "Rows", "part") : table(rows, noun, "name");
    const words = h("div", {}, lines.map((line) => h("p.muted", {}, line)));
    fill(body, h("div.scrolling", { tabindex: "0" }, drawn), h("div.row.spread", {}, words, moreButton(more)));
  }

  async function fetchShares() {
    isFetching = true;
    body.setAttribute("aria-busy", "true");
    try {
      found = { round: app.state.round, ...(await get("shares", { per })) };
      draw();
    } catch (error) {
      fill(body, empty("No estimate could be made", error.message));
    }
    body.removeAttribute("aria-busy");
    isFetching = false;
    if (body.isConnected) section.update();
  }

  const title = isNumber() ? "The mean over the data" : "Shares of the data";
  const section = {
    element: h("section.card.stack", { id: "shares" }, h("div.row.tools", {}, h("h2", {}, title), h("div.row.end", {}, names, columns)), body),
    update() {
      const { labels, audited, skipped, classes, pending } = app.state;
      const stage = JSON.stringify([per, labels, audited, skipped, classes, pending > 0]);
      if (found && app.state.renames.some(([round]) => round > drawnIn)) draw();
      if (stage !== fetched && !isFetching) {
        fetched = stage;
        fetchShares();
      }
    },
  };
  return section;
}
