// The Review and Predictions screens: earlier labels, likely mistakes, and the model's answers.

import { button, compare, count, download, empty, fill, h, number, offer, select } from "./dom.js";
import { classes, isNumber, noun, currentName } from "./labels.js";
import { pagedList } from "./list.js";
import { app, flush, get, request } from "./server.js";

const TYPING_MS = 200;

/** Return a choice of one class or any, whose `update([[name, text]])` follows renames and merges. */
function classFilter(onchange) {
  const any = ["", `Any ${noun()}`];
  const element = select("Class", [any], onchange);
  let { round } = app.state;
  return {
    element,
    update(options) {
      const before = element.value;
      offer(element, [any, ...options], currentName(before, round));
      ({ round } = app.state);
      if (element.value !== before) onchange();
    },
  };
}

export function reviewScreen() {
  const isSuspects = () => kind.value === "suspects";
  const list = pagedList(
    () => (isSuspects() ? get("suspects") : get("labels", { query: search.value, class: name.value, skipped: kind.value })),
    ({ total }) =>
      isSuspects()
        ? "The labels likeliest to be wrong come first, as judged by a model that has not learnt from them. It can be wrong too."
        : `${count(total, kind.value ? "skipped row" : "label")}${kind.value ? "" : ", newest first"}. Choose one to change it.`,
    () => {
      if (isSuspects()) return empty("Every label has had a second look");
      if (search.value || name.value) return empty("Nothing matches", "Try fewer words, or another class.");
      return empty(kind.value ? "No row has been skipped" : "There are no labels yet", h("a", { href: "#label" }, "Go to labelling"));
    },
  );
  function reload() {
    search.hidden = isSuspects();
    name.hidden = kind.value !== "" || isNumber();
    if (name.hidden) name.value = "";
    list.reload();
  }
  let timer;
  const oninput = () => (clearTimeout(timer), (timer = setTimeout(reload, TYPING_MS)));
  const search = h("input", { type: "search", "aria-label": "Search", placeholder: app.state.images ? "Search names and labels" : "Search rows and labels", oninput });
  const kind = select("Show", [["", "All labels"], ["suspects", "Likely mistakes"], ["skipped", "Skipped rows"]], reload);
  const filter = classFilter(reload);
  const name = filter.element;
  reload();
  return {
    element: h("section.card.stack", {}, h("div.row.tools", {}, kind, name, search), list.element),
    update() {
      filter.update(classes().map((one) => one.name).sort(compare).map((one) => [one, one]));
      list.update();
    },
  };
}

function downloadButton(text, file, onError) {
  const control = button("", text, async () => {
    fill(control, "Preparing…").disabled = true;
    onError("");
    try {
      await flush();
      download(file, await (await request(`download/${file}`)).blob());
    } catch (error) {
      onError(error.message);
    }
    fill(control, text).disabled = false;
  });
  return control;
}

/** In a search of references, offer those labelled with its class. */
export const referencesButton = (onError) => Boolean(app.state.find && app.state.title) && downloadButton("Download found (RIS)", "included.ris", onError);

/** Return the download buttons, and why one failed, which shows until its cause may have passed. */
function downloadsPart() {
  const failure = h("p.error", { role: "alert", hidden: true });
  const stage = () => JSON.stringify([app.state.learnt, app.state.pending > 0, app.problem]);
  let failedAt = null;
  const fail = (text) => ((fill(failure, text).hidden = !text), (failedAt = stage()));
  const buttons = h("div.row.end", {}, referencesButton(fail), downloadButton("Download predictions", "predictions.csv", fail), downloadButton("Download model", "model.pkl", fail));
  return { buttons, failure, update: () => failedAt !== stage() && fail("") };
}

export function predictionsScreen() {
  const downloads = downloadsPart();
  if (app.state.weak) {
    const why = empty("Predictions are not shown here", "They mostly repeat the weak labels, so they would bias your own labels. Download them when you have finished labelling.");
    return { element: h("section.card.stack", {}, h("div.row.tools", {}, downloads.buttons), downloads.failure, why), update: downloads.update };
  }
  let found = { counts: [] };
  async function fetchList() {
    const reply = await get("predictions", { class: filter.element.value, order: order.value });
    found = reply;
    showCounts();
    return reply;
  }
  function showCounts() {
    const counts = new Map();
    for (const [old, n] of found.counts) {
      const name = currentName(old, found.round);
      counts.set(name, (counts.get(name) ?? 0) + n);
    }
    const known = new Set(classes().map(({ name }) => name));
    filter.update([...counts].filter(([name]) => known.has(name)).map(([name, n]) => [name, `${name} (${number(n)})`]));
  }
  const list = pagedList(
    fetchList,
    ({ total }) => `The model’s answers for ${count(total, "row")} that you have not labelled${app.state.ownLeft < app.state.left ? ", of your share" : ""}. Choose one to label it.`,
    () => empty("No row is left to predict", "The download has every row’s label."),
  );
  const filter = classFilter(list.reload);
  const [down, up] = isNumber() ? ["Highest", "Lowest"] : app.state.find ? ["Likeliest", "Least likely"] : ["Most confident", "Least confident"];
  const orders = [["down", `${down} first`], ["up", `${up} first`]];
  const order = select("Order", app.state.best?.extreme === "min" ? orders.reverse() : orders, list.reload);
  filter.element.hidden = isNumber();
  list.reload();
  return {
    element: h("section.card.stack", {}, h("div.row.tools", {}, filter.element, order, downloads.buttons), downloads.failure, list.element),
    update() {
      downloads.update();
      showCounts();
      list.update();
    },
  };
}
