// Showing a row.

import { h } from "./dom.js";
import { address, app, changed, request } from "./server.js";

const PROSE = 28; // characters, from which a cell takes the whole width
const RETRY_MS = 1000;

export const rowName = (row) => (app.state.images || app.state.documents ? row.id : `Row ${row.id}`);

function load(frame, { id }, size) {
  function settle(state, child) {
    Object.assign(frame.dataset, { state, since: performance.now() });
    frame.replaceChildren(child);
    changed();
  }
  // An image's error doesn't say whether the file or the connection is at fault.
  async function onerror() {
    const error = await request("image", { id, size }).catch((error) => error);
    if (error.status !== 404) return settle("failed", h("span.muted", {}, "Waiting for this image…"));
    app.queue = app.queue.filter((row) => row.id !== id);
    settle("damaged", h("span.muted", {}, error.message));
  }
  frame.dataset.state = frame.dataset.state ? "retrying" : "loading";
  const image = h("img", { src: address("image", { id, size }), alt: id, onload: () => settle("loaded", image), onerror });
  image.decode().catch(() => {});
}

/** Return a row's picture, which starts to load at once and is kept with the row. If it failed, it is fetched again. */
export function picture(row, size) {
  const frame = (row[size] ??= h("span.picture"));
  const { state, since } = frame.dataset;
  if (!state || (state === "failed" && performance.now() - since > RETRY_MS)) load(frame, row, size);
  return frame;
}

export const isLoaded = (row, size) => !app.state.images || picture(row, size).dataset.state === "loaded";
export const isLoading = (row, size) => app.state.images && picture(row, size).dataset.state === "loading";

export function content(row) {
  if (app.state.images) return picture(row, "large");
  if (!row.cells.length) return h("p.text.long.muted", {}, "This row has only an id and a vector. To see more of it, add a column to the data.");
  if (row.cells.length === 1) {
    const [[, text]] = row.cells;
    return h(text.length > 400 || app.state.documents ? "p.text.long" : "p.text", { dir: "auto" }, text || h("span.muted", {}, "This row is empty."));
  }
  const cell = ([name, text]) =>
    h(name === app.state.title ? "div.prose.title" : text.length > PROSE ? "div.prose" : "div", {}, h("dt", {}, h("bdi", {}, name)), h("dd", { dir: "auto" }, text || h("span.muted", {}, "–")));
  return h("dl.cells", {}, row.cells.map(cell));
}

export function summary(row) {
  if (app.state.images) return picture(row, "small");
  const isTable = row.cells.length > 1;
  const part = ([name, text]) => h("span", {}, isTable && h("small", {}, h("bdi", {}, name), " "), isTable ? h("bdi", {}, text.slice(0, 400)) : text.slice(0, 400), " ");
  return h("span.summary", { dir: isTable ? "ltr" : "auto" }, row.cells.filter(([, text]) => text).slice(0, 20).map(part));
}
