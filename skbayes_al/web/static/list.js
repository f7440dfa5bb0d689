// A list of rows, any of which can be answered. It keeps its rows and their order until it is loaded again.

import { makeChooser } from "./chooser.js";
import { button, empty, fill, h, openDialog, percent, redraw, wrappable } from "./dom.js";
import { asked, dropKey, isShortcut } from "./gestures.js";
import { showHelp } from "./help.js";
import { give } from "./history.js";
import { content, isLoaded, rowName, summary } from "./item.js";
import { answerOf, guessOf, labelText, learnAnswers, SKIP, currentName } from "./labels.js";
import { app, changed, flush, get, notify } from "./server.js";

/** Let the user change one row's answer. Return a function that keeps the dialog up to date. */
function edit(row) {
  const [seen, round] = [answerOf(row), app.state.round];
  function answer(value) {
    give([{ row, value, seen: currentName(seen, round) }]);
    dialog.close();
    changed();
    asked();
  }
  const chooser = makeChooser(answer);
  const actions = h("div.actions", {}, seen !== SKIP && button("", "Skip this row", () => answer(SKIP)), seen && button("", "Ask again later", () => answer("")));
  const says = h("p.muted");
  const side = h("div.side", {}, says, chooser.element, actions);
  const dialog = openDialog(rowName(row), h("div.workspace", {}, h("div.stage", {}, content(row)), side));
  dialog.classList.add("wide");
  dialog.addEventListener("keydown", (event) => {
    if (isShortcut(event)) return;
    if (showHelp(event, chooser) || (isLoaded(row, "large") ? chooser.onKey(event) : dropKey(event))) event.preventDefault();
  });
  chooser.show(row, { label: (seen !== SKIP && seen) || guessOf(row), isSaved: seen !== SKIP && seen !== "" });
  asked();
  return function update() {
    if (!dialog.open) return;
    const guess = app.state.task !== "number" && guessOf(row);
    fill(says, guess && `The model says ${labelText(guess)}.`).hidden = !guess;
    chooser.element.classList.toggle("idle", !isLoaded(row, "large"));
    chooser.refresh();
    if (document.activeElement === dialog) chooser.focus();
  };
}

function chips({ reason, confidence, low, high }, answer, guess) {
  const label = answer !== SKIP && answer;
  const detail = low != null ? ` (${low} to ${high})` : confidence == null ? "" : ` ${percent(confidence)}`;
  return [
    label && h("span.chip", {}, wrappable(labelText(label))),
    guess && guess !== label && h("span.chip.guess", {}, label && "model: ", wrappable(labelText(guess)), h("span.muted", {}, detail)),
    label && reason === "audit" && h("span.chip.none", {}, "audit"),
    !label && (answer || !guess) && h("span.chip.none", {}, answer ? "skipped" : "no label"),
  ];
}

/** Return {element, reload(), update()}. `describe(reply)` gives the heading for what `fetchList` returns. */
export function pagedList(fetchList, describe, whenEmpty) {
  const element = h("div.stack");
  let entries = []; // {row, marks}
  let updateDialog = () => {};
  let latest = 0;
  let emptyAt = null; // the stage at which it had nothing to show
  const stage = () => JSON.stringify([app.version, app.state.learnt, app.state.pending > 0, app.problem]);

  function add(box, { items, round }) {
    learnAnswers(items);
    const added = items.map((item) => {
      const [row, marks] = [{ ...item, round }, h("span.chips")];
      const onclick = () => ((updateDialog = edit(row)), updateDialog());
      entries.push({ row, marks });
      return h(app.state.images ? "button.tile" : "button.entry", { type: "button", title: row.id, "data-id": row.id, onclick }, !app.state.images && h("span.id", {}, row.id), summary(row), marks);
    });
    box.append(...added);
    update();
    return added;
  }

  function show(reply, turn) {
    const box = h(app.state.images ? "div.tiles.many" : app.state.documents ? "div.entries.files" : "div.entries");
    const more = button(".more", "Show more", async () => {
      const start = entries.length;
      try {
        const page = await get("more", { list: reply.list, start });
        if (turn !== latest || start !== entries.length) return;
        add(box, page)[0]?.focus({ preventScroll: true });
        more.hidden = entries.length >= reply.total;
      } catch (error) {
        notify(error.message);
      }
    });
    add(box, reply);
    more.hidden = entries.length >= reply.total;
    fill(element, h("div.row.spread", {}, h("p.muted", {}, describe(reply)), button(".quiet", "Refresh", reload)), box, more);
  }

  async function reload() {
    const turn = ++latest;
    const slow = setTimeout(() => turn === latest && fill(element, empty("Working…")), 150);
    let before = stage();
    emptyAt = null;
    try {
      await flush();
      before = stage();
      const reply = await fetchList();
      if (turn !== latest) return;
      entries = [];
      if (reply.total) return show(reply, turn);
      fill(element, whenEmpty());
    } catch (error) {
      if (turn !== latest) return;
      fill(element, empty("Nothing to show", error.message));
    } finally {
      clearTimeout(slow);
    }
    emptyAt = before;
  }

  function update() {
    for (const { row, marks } of entries) {
      const [answer, guess] = [answerOf(row), guessOf(row)];
      redraw(marks, [answer === SKIP || answer, guess], () => chips(row, answer, guess));
      isLoaded(row, "small"); // which fetches it again, if need be
    }
    updateDialog();
    if (emptyAt !== null && emptyAt !== stage()) reload();
  }

  return { element, reload, update };
}
