// A search for the best number: the best so far, the chance of a better one, and their chart.

import { axes, ticks } from "./axes.js";
import { count, number, svg } from "./dom.js";
import { app } from "./server.js";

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
  const left = Math.max(52, ...ys.map((value) => 14 + 7 * amount(value).length));
  const { x, y, draw } = axes(width, xs, ys, "rows read", amount, left);
  const steps = points.flatMap(({ labels, value }, at) => [values[at - 1] ?? value, value].map((level) => `${x(labels)},${y(level)}`));
  const words = ({ labels, value }) => `${amount(value)} after ${count(labels, "row")}`;
  return draw(
    `${bestTitle()}: ${words(points.at(-1))}`,
    svg("polyline", { points: steps.join(" ") }),
    points.map((point) => point.id && svg("circle", { cx: x(point.labels), cy: y(point.value), r: 4 }, svg("title", {}, `${point.id}: ${words(point)}`))),
  );
}
