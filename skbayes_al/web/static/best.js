// A search for the best number: the best so far, the chance of a better one, and their chart.

import { count, number, svg } from "./dom.js";
import { app } from "./server.js";
import { ticks } from "./ticks.js";

export const bestTitle = () => (app.state.best.extreme === "max" ? "Highest" : "Lowest");
const amount = (value) => value.toLocaleString("en", { maximumSignificantDigits: 12 });

function leader({ label, ids, ties, unread }) {
  const title = `${bestTitle()}${unread ? " so far" : ""}`;
  if (!label) return [title, "None yet", "No row has a number."];
  const noun = app.state.images || app.state.documents ? "" : ties > 1 ? "Rows " : "Row ";
  return [title, label, `${noun}${ids.join(", ")}${ties > ids.length ? ` and ${number(ties - ids.length)} more` : ""}`];
}

function chance({ best: { unread, odds, remark }, errors }) {
  const title = "Chance of a better row";
  if (!unread) return [title, "None left", remark, true];
  if (odds) return [title, odds[0].toUpperCase() + odds.slice(1), `Among ${unread}. ${remark}`];
  return [title, "Unknown", remark || (Object.keys(errors).length ? "The model has failed; see below." : "The model is working it out.")];
}

/** Return the title, value and detail of two tiles. */
export const bestTiles = (state) => [leader(state.best), chance(state)];

/** Draw the best so far as steps. The points that have an id each set a record. */
export function bestChart(points, width) {
  const values = points.map(({ value }) => value);
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const margin = (most - least || Math.abs(most) || 1) / 20;
  const [xs, ys] = [ticks(Math.max(points.at(-1).labels, 5)), ticks(most + margin, least - margin)];
  const [height, left, right, top, bottom] = [240, Math.max(52, ...ys.map((value) => 14 + 7 * amount(value).length)), 18, 12, 42];
  const x = (value) => left + ((width - left - right) * value) / xs.at(-1);
  const y = (value) => height - bottom - ((height - top - bottom) * (value - ys[0])) / (ys.at(-1) - ys[0]);
  const steps = points.flatMap(({ labels, value }, at) => [values[at - 1] ?? value, value].map((level) => `${x(labels)},${y(level)}`));
  const words = ({ labels, value }) => `${amount(value)} after ${count(labels, "row")}`;
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, class: "chart", role: "img", "aria-label": `${bestTitle()}: ${words(points.at(-1))}` },
    ys.map((value) => [
      svg("line", { x1: left, x2: width - right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, amount(value)),
    ]),
    xs.map((value) => svg("text", { x: x(value), y: height - bottom + 18, "text-anchor": "middle" }, number(value))),
    svg("text", { x: (left + width - right) / 2, y: height - 4, "text-anchor": "middle" }, "rows read"),
    svg("polyline", { points: steps.join(" ") }),
    points.map((point) => point.id && svg("circle", { cx: x(point.labels), cy: y(point.value), r: 4 }, svg("title", {}, `${point.id}: ${words(point)}`))),
  );
}
