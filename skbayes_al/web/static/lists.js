// Looking back: earlier labels, doubtful ones, and the model's predictions.

import { makeChooser } from "./chooser.js";
import { button, count, download, empty, fill, h, number, openDialog, percent } from "./dom.js";
import { content, labelText, summary } from "./item.js";
import { answer, app, changed, flush, get, notify, request } from "./server.js";

const TYPING_MS = 200;

/** Let the user change one row's answer, and then call `onDone`. */
function edit(item, onDone) {
  function give(label, status = "") {
    answer(item, label, status, item.label);
    Object.assign(item, { label, status: status || item.reason, guess: null });
    dialog.close();
    onDone();
    changed();
  }
  const chooser = makeChooser(give);
  const actions = h(
    "div.actions",
    {},
    item.status !== "skip" && button("", "Skip this row", () => give("", "skip")),
    (item.label || item.status === "skip") && button("", "Ask again later", () => give("")),
  );
  const guess = item.guess && app.state.task !== "number" && h("p.muted", {}, `The model says ${labelText(item.guess)}.`);
  const side = h("div.side", {}, guess, chooser.element, actions);
  const dialog = openDialog(app.state.images ? item.id : `Row ${item.id}`, h("div.desk", {}, h("div.stage", {}, content(item)), side));
  dialog.classList.add("wide");
  dialog.addEventListener("keydown", (event) => {
    if (!event.ctrlKey && !event.metaKey && chooser.onKey(event)) event.preventDefault();
  });
  chooser.show({ hint: item.guess && { guess: item.guess }, label: item.label || item.guess || "" });
}

function chips({ label, status, guess, confidence, range }) {
  const sureness = range ? ` (${range[0]} to ${range[1]})` : confidence == null ? "" : ` ${percent(confidence)}`;
  return [
    label && h("span.chip", {}, labelText(label)),
    guess && guess !== label && h("span.chip.guess", {}, label && "model: ", labelText(guess), h("span.muted", {}, sureness)),
    status === "audit" && h("span.chip.none", {}, "audit"),
    !label && !guess && h("span.chip.none", {}, status === "skip" ? "skipped" : "no label"),
  ];
}

function entry(item) {
  const marks = h("span.chips", {}, chips(item));
  const onclick = () => edit(item, () => fill(marks, chips(item)));
  const id = !app.state.images && h("span.id", {}, item.id);
  return h(app.state.images ? "button.tile" : "button.entry", { type: "button", title: item.id, "data-id": item.id, onclick }, id, summary(item), marks);
}

/** Return a list that grows a page at a time. `describe(reply)` gives its heading. */
function pagedList(fetchPage, describe, whenEmpty) {
  const element = h("div.stack");
  let latest = 0;

  async function load(entries) {
    const turn = ++latest;
    const slow = entries ? null : setTimeout(() => turn === latest && fill(element, empty("Working…")), 150);
    try {
      await flush();
      const reply = await fetchPage(entries?.children.length ?? 0);
      if (turn !== latest) return;
      const isFirst = !entries;
      entries ??= h(app.state.images ? "div.tiles.many" : "div.entries");
      const added = reply.items.map(entry);
      entries.append(...added);
      const more = added.length > 0 && entries.children.length < reply.total && button(".more", "Show more", () => load(entries));
      fill(element, reply.total ? [h("p.muted", {}, describe(reply)), entries, more] : whenEmpty());
      if (!isFirst) added[0]?.focus();
    } catch (error) {
      if (turn === latest) fill(element, empty("Nothing to show", error.message));
    } finally {
      clearTimeout(slow);
    }
  }

  return { element, reload: () => load(null) };
}

function select(label, options, onchange) {
  return h("select", { "aria-label": label, onchange }, options.map(([value, text]) => h("option", { value }, text)));
}

export function reviewScreen() {
  const isDoubts = () => kind.value === "doubts";
  const list = pagedList(
    (start) => (isDoubts() ? get("doubts") : get("labels", { query: search.value, class: name.value, skipped: kind.value, start })),
    ({ total }) =>
      isDoubts()
        ? "The labels likeliest to be wrong come first, as judged by a model that has not learnt from them. It can be wrong too."
        : `${count(total, kind.value ? "skipped row" : "label")}${kind.value ? "" : ", newest first"}. Choose one to change it.`,
    () => {
      if (isDoubts()) return empty("Every label has had a second look");
      if (search.value || name.value) return empty("Nothing matches", "Try fewer words, or another class.");
      return empty(kind.value ? "No row has been skipped" : "There are no labels yet", h("a", { href: "#label" }, "Go to labelling"));
    },
  );
  function reload() {
    search.hidden = isDoubts();
    name.hidden = kind.value !== "" || app.state.task === "number";
    if (name.hidden) name.value = "";
    list.reload();
  }
  let timer;
  const oninput = () => (clearTimeout(timer), (timer = setTimeout(reload, TYPING_MS)));
  const search = h("input", { type: "search", "aria-label": "Search", placeholder: app.state.images ? "Search names and labels" : "Search rows and labels", oninput });
  const kind = select("Show", [["", "All labels"], ["doubts", "Doubtful labels"], ["skipped", "Skipped rows"]], reload);
  const names = app.state.classes.map((one) => one.name).sort();
  const name = select("Class", [["", app.state.task === "tags" ? "Any tag" : "Any class"], ...names.map((one) => [one, one])], reload);
  reload();
  return { element: h("section.card.stack", {}, h("div.row.tools", {}, kind, name, search), list.element), update() {} };
}

function downloadButton(text, file) {
  const control = button("", text, async () => {
    fill(control, "Preparing…").disabled = true;
    try {
      await flush();
      download(file, await (await request(`download/${file}`)).blob());
    } catch (error) {
      notify(error.message);
    }
    fill(control, text).disabled = false;
  });
  return control;
}

export function predictionsScreen() {
  const isAmount = app.state.task === "number";
  const all = app.state.task === "tags" ? "Any tag" : "Any class";
  async function fetchPage(start) {
    const reply = await get("predictions", { class: name.value, order: order.value, start });
    const option = ([value, n]) => h("option", { value, selected: value === name.value }, `${value} (${number(n)})`);
    fill(name, h("option", { value: "" }, all), reply.counts.map(option));
    return reply;
  }
  const list = pagedList(
    fetchPage,
    ({ total }) => `The model’s answers for ${count(total, "row")} that you have not labelled. Choose one to label it.`,
    () => empty("No row is left to predict", "The download has every row’s label."),
  );
  const name = select("Class", [["", all]], list.reload);
  const [down, up] = isAmount ? ["Highest", "Lowest"] : app.state.find ? ["Likeliest", "Least likely"] : ["Surest", "Least sure"];
  const order = select("Order", [["down", `${down} first`], ["up", `${up} first`]], list.reload);
  name.hidden = isAmount;
  const downloads = h("div.row.end", {}, downloadButton("Download predictions", "predictions.csv"), downloadButton("Download model", "model.pkl"));
  let hadModel = null;
  return {
    element: h("section.card.stack", {}, h("div.row.tools", {}, name, order, downloads), list.element),
    update() {
      const hasModel = app.state.learnt !== null;
      if (hasModel !== hadModel) list.reload();
      hadModel = hasModel;
    },
  };
}
