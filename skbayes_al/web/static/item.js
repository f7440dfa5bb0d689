// Showing a row, and a label.

import { h } from "./dom.js";
import { address, app } from "./server.js";

const PROSE = 28; // characters, from which a cell takes the whole width

export function splitLabel(label) {
  const { task } = app.state;
  if (task === "number" || !label) return [];
  return task === "tags" ? label.split(";").filter(Boolean) : [label];
}

export const labelText = (label) => (app.state.task === "tags" ? splitLabel(label).join(", ") || "no tags" : label);

/** Return the classes, with any that unsaved answers add. */
export function classes() {
  const all = new Map(app.state.classes.map((one) => [one.name, one]));
  for (const name of app.outbox.flatMap((change) => splitLabel(change.label))) {
    if (!all.has(name)) all.set(name, { name, count: 0 });
  }
  return [...all.values()];
}

/** Return a row's picture, which starts to load at once and is kept with the row. */
export function picture(item, size) {
  if (item[size]) return item[size];
  const frame = h("span.picture");
  const failed = () => frame.replaceChildren(h("span.muted", {}, "This image can’t be shown."));
  const image = h("img", { src: address("image", { id: item.id, size }), alt: item.id, onerror: failed });
  image.decode().catch(() => {});
  frame.append(image);
  return (item[size] = frame);
}

export function content(item) {
  if (app.state.images) return picture(item, "large");
  if (item.cells.length === 1) {
    const [[, text]] = item.cells;
    return h(text.length > 400 ? "p.text.long" : "p.text", { dir: "auto" }, text || h("span.muted", {}, "This row is empty."));
  }
  const cell = ([name, text]) =>
    h(text.length > PROSE ? "div.prose" : "div", {}, h("dt", {}, name), h("dd", { dir: "auto" }, text || h("span.muted", {}, "–")));
  return h("dl.cells", {}, item.cells.map(cell));
}

export function summary(item) {
  if (app.state.images) return picture(item, "small");
  const part = ([name, text]) => h("span", {}, item.cells.length > 1 && h("small", {}, `${name} `), `${text.slice(0, 400)} `);
  return h("span.summary", { dir: "auto" }, item.cells.filter(([, text]) => text).slice(0, 20).map(part));
}

const spelling = (name) => name.toLowerCase().replace(/\s+/g, " ").replace(/^(-?\d+)[.,]00?$/, "$1");

/** Tell whether the server takes a typed name for this class. Single letters keep their case. */
export const isSameClass = (name, typed) => (/^\p{L}$/u.test(typed) ? name === typed : spelling(name) === spelling(typed));
