// The labelling screen: one row at a time or, for images, a grid of them.

import { button, empty, fill, h, redraw } from "./dom.js";
import { asked, dropKey, surprised } from "./gestures.js";
import { gridView } from "./grid.js";
import { showExamples, UNDO_KEY } from "./help.js";
import { drafts, lastStep } from "./history.js";
import { tiles } from "./progress.js";
import { app, changed, syncSoon } from "./server.js";
import { singleView } from "./single.js";

let isGrid = false;

function nothingToShow() {
  const { left, ownLeft, team, pending, busy, errors } = app.state;
  if (app.problem) return ["No more rows can be fetched", "Labelling continues once the problem below is fixed."];
  if (!left) return ["Every row has an answer"];
  if (team && !ownLeft) return ["Your share is done", "Leave this open, and more rows may come as the others work.", ...team.notes.map((note) => note.replace(/^Your share is done\. /, ""))];
  if (pending || busy || app.queue.length || app.outbox.length || errors.features) return ["Getting the next rows ready…"];
  return ["The last rows are open in another tab", "Label them there, or close that tab."];
}

export function labelScreen({ status, undo }) {
  const element = h("div.label-screen");
  const stats = h("div.stats");
  let view, stage, back, question, waiting;

  function setView(wantsGrid) {
    isGrid = wantsGrid;
    stage = h("div.stage", { id: "stage", tabindex: "0", "aria-live": isGrid ? null : "polite" });
    const caption = h("div.caption");
    view = (isGrid ? gridView : singleView)(stage, caption);
    [app.want, app.need] = view.sizes;
    // The server hands out the surplus again, perhaps after better rows.
    app.queue = app.queue.filter(({ id }, place) => place < app.want || drafts.has(id));
    [question, waiting] = [null, h("div.waiting")];
    const choice = (text, value) => h("button", { type: "button", "aria-pressed": String(isGrid === value), onclick: () => isGrid !== value && (setView(value), changed(), asked()) }, text);
    const views = app.state.images && h("div.switch", { role: "group", "aria-label": "View" }, choice("One", false), choice("Grid", true));
    back = button("", "Undo", undo, isGrid ? UNDO_KEY : "←");
    const examples = app.state.task !== "number" && button(".quiet", "Examples", () => showExamples(view.chooser.outlined()), "=");
    const keepFocus = { onmousedown: (event) => event.preventDefault() };
    const side = h("section.card.side", { "aria-label": "Label" }, view.chooser.element, h("div.actions", keepFocus, back, view.actions), h("div.row.spread.foot", keepFocus, status, examples));
    const work = h("section.card.work", { "aria-label": "Row" }, h("div.row.spread", {}, caption, views), stage);
    fill(element, h(isGrid ? "div.workspace.is-grid" : "div.workspace", {}, work, side), stats);
    syncSoon();
  }

  setView(isGrid);
  return {
    element,
    chooser: () => view.chooser,
    hasStatus: () => true,
    undone(step) {
      if (!step?.place) return surprised(); // the user may be expecting the last row back
      view.undone(step);
      changed();
      asked();
    },
    update() {
      view.update();
      if (!view.hasRows()) {
        const words = nothingToShow();
        const { left, ownLeft, team } = app.state;
        const links = [team && !ownLeft && h("a", { href: "#disputes" }, "See any disputes"), !left && h("a", { href: "#predictions" }, "Download the results")];
        redraw(waiting, words, () => empty(...words, ...links));
        if (!waiting.isConnected) fill(stage, waiting);
      }
      view.chooser.element.classList.toggle("idle", !view.question());
      view.chooser.refresh();
      if (question !== view.question() && (question = view.question())) view.chooser.focus();
      back.disabled = !lastStep();
      redraw(stats, { ...app.state, busy: null, pending: null }, () => tiles(app.state, Boolean(app.state.by)));
    },
    onKey(event) {
      if (event.altKey && event.key.startsWith("Arrow")) return false;
      if (event.key === "ArrowLeft" && !isGrid && !(view.hasRows() && view.chooser.isTyping())) return event.repeat || undo(), true;
      return view.hasRows() ? view.onKey(event) : app.state.ownLeft > 0 && dropKey(event);
    },
  };
}
