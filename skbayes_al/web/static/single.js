// Labelling one row at a time.

import { makeChooser } from "./chooser.js";
import { button, fill, h, redraw } from "./dom.js";
import { arrived, asked } from "./gestures.js";
import { drafts, give, keepDraft } from "./history.js";
import { content, isLoaded, isLoading, rowName } from "./item.js";
import { answerOf, labelText, SKIP } from "./labels.js";
import { app, changed } from "./server.js";

const AHEAD = 5; // rows fetched ahead, so that the next one never waits for the server
const DRAWN = {
  audit: "Audit row: drawn at random to measure accuracy, with no hint",
  random: "Drawn at random, for the stopping rule",
};

/** A row stays on screen until the person acts, even if another tab takes it or answers it. */
export function singleView(stage, caption) {
  let shown = null;
  let recalled = null; // by undo, so it comes next
  let isWaiting = false;
  const chooser = makeChooser(answer, (draft) => keepDraft(shown, draft));
  const skip = button("", "Skip", () => answer(SKIP), "→");
  const scroll = (pages) => stage.scrollBy(0, 0.85 * pages * stage.clientHeight);

  function answer(value) {
    if (!shown) return;
    if (value !== SKIP || !answerOf(shown)) give([{ row: shown, value }], {});
    shown = null;
    changed();
    asked();
  }

  function showNext() {
    const row = recalled ?? app.queue.find((one) => isLoaded(one, "large") || isLoading(one, "large"));
    if (!row || !isLoaded(row, "large")) return (isWaiting = true);
    if (isWaiting) arrived();
    [shown, recalled, isWaiting] = [row, null, false];
    stage.scrollTop = 0;
    chooser.show(row.hint, drafts.get(row.id) ?? row.undone);
    fill(stage, content(row));
  }

  function drawCaption() {
    const other = shown && answerOf(shown);
    const badge = other ? `${other === SKIP ? "Already skipped" : `Already labelled: ${labelText(other)}`}. Answer to change that, or skip to move on.` : DRAWN[shown?.reason];
    redraw(caption, [shown?.id, badge], () => shown && [h("span.id", {}, rowName(shown)), badge && h("span.badge", { title: badge }, badge)]);
  }

  return {
    chooser,
    sizes: [app.state.best ? 2 : AHEAD, 2], // a search gains most from picks that know the last labels
    actions: [skip],
    question: () => shown,
    hasRows: () => shown !== null,
    undone({ changes }) {
      [shown, recalled] = [null, changes[0].row];
    },
    update() {
      app.queue.slice(0, AHEAD).forEach((row) => isLoaded(row, "large"));
      if (recalled?.large?.dataset.state === "damaged") recalled = null;
      if (!shown) showNext();
      stage.dataset.id = shown?.id ?? "";
      skip.disabled = !shown;
      drawCaption();
    },
    onKey(event) {
      const { key, repeat } = event;
      if (key === "PageDown" || key === "PageUp") return scroll(key === "PageDown" ? 1 : -1), true;
      if (key === "ArrowRight" && !chooser.hasText()) return repeat || answer(SKIP), true;
      return chooser.onKey(event);
    },
  };
}
