// Labelling a grid of images. An answer for one tile is saved at once, and the model's guesses wait to be accepted.

import { makeChooser } from "./chooser.js";
import { button, compare, fill, h, isMac, redraw, wrappable } from "./dom.js";
import { advanced, arrived, asked, isCharacter, isRunBroken, missed, pressedAt, surprised } from "./gestures.js";
import { drafts, give, keepDraft } from "./history.js";
import { isLoaded, isLoading, picture } from "./item.js";
import { answerOf, classes, guessOf, isTags, KEYS, labelText, SKIP, currentName } from "./labels.js";
import { app, changed, say, synced } from "./server.js";

const BATCH = 12;
const GLANCE_MS = 400; // for which a guess must have been in view
const ERASING_MS = 700; // after typing, a Backspace is one too many, not a skip

export function gridView(stage, caption) {
  let batch = null; // of tiles: {row, element, mark, hint, isInView, seenAt}
  let at = -1;
  let requested = "no"; // whether the server has been "asked" for a full batch, and has "replied"
  let isWaiting = false;
  let typedAt = -Infinity;
  const chooser = makeChooser(mark, onDraft, missed);
  const skip = button("", "Skip", () => mark(SKIP), isMac ? "⌫" : "Del");
  const accept = h("button.primary", { type: "button", onclick: acceptAll });
  const watcher = new IntersectionObserver(onView, { threshold: 0.75 });

  const makeTile = (row) => ({ row, hint: row.hint });
  const draftOf = ({ row }) => drafts.get(row.id);
  const correction = (tile) => ({ row: tile.row, value: currentName(draftOf(tile).value, draftOf(tile).round) });
  const guessed = () => batch.filter((tile) => guessOf(tile.hint) && !answerOf(tile.row) && !draftOf(tile));

  function onView(entries) {
    for (const { target, intersectionRatio } of entries) {
      const tile = batch?.find(({ element }) => element === target);
      if (tile) tile.isInView = intersectionRatio >= 0.7;
    }
    if (batch) draw();
  }

  function onDraft(draft) {
    if (!batch?.[at]) return;
    keepDraft(batch[at].row, draft);
    draw();
  }

  function select(place) {
    const tile = batch[(at = place)];
    if (!tile) return;
    const answer = answerOf(tile.row);
    chooser.show(tile.hint, draftOf(tile) ?? { label: answer === SKIP ? "" : answer || guessOf(tile.hint), isSaved: Boolean(answer) });
  }

  /** Scroll the selected tile into view, and tell whether it was mostly hidden. */
  function reveal() {
    const { element } = batch[at];
    const { top, height } = element.getBoundingClientRect();
    element.scrollIntoView({ block: "nearest" });
    const shift = Math.abs(element.getBoundingClientRect().top - top);
    if (shift > 1 && matchMedia("(pointer: coarse)").matches) surprised(); // the classes have moved under the finger
    return shift > height / 2;
  }

  function move(place) {
    const draft = batch[at] && draftOf(batch[at]);
    // Ticks look like an answer, so leaving the tile makes them one.
    if (draft?.value && !draft.text && place !== at) give([correction(batch[at])], { batch });
    select(Math.min(Math.max(place, 0), batch.length - 1));
    document.activeElement.blur(); // so that Enter goes to the chooser
    changed();
    chooser.focus();
    reveal();
  }

  function mark(value) {
    if (!batch?.[at]) return;
    if (reveal() && !chooser.hasText()) return say("The selected image was out of view. Look at it, then choose.");
    give([{ row: batch[at].row, value }], { batch });
    if (at < batch.length - 1) return move(at + 1), advanced();
    at = -1; // or a key too many would change the last tile
    changed();
    accept.focus();
    asked();
  }

  function acceptAll() {
    if (accept.disabled) return;
    const unclear = batch.findIndex((tile) => draftOf(tile)?.value === "");
    if (unclear >= 0) return move(unclear), say("Finish this image’s label with Enter, or skip it.");
    if (isRunBroken()) return asked(), say("Some keys were not used. Check the labels, then accept.");
    const unseen = guessed().find(({ seenAt }) => !(pressedAt() - seenAt >= GLANCE_MS));
    if (unseen) {
      unseen.element.scrollIntoView({ block: "nearest" });
      return say("Some guesses have not been in view yet. Look at them, then accept.");
    }
    const corrections = batch.filter(draftOf).map(correction);
    const guesses = guessed().map(({ row, hint }) => ({ row, value: guessOf(hint) }));
    const answers = [...corrections, ...guesses];
    if (answers.length) give(answers, { batch, typed: corrections.map(({ row }) => [row.id, drafts.get(row.id)]) });
    [batch, requested] = [null, "no"];
    accept.blur();
    changed();
    asked();
  }

  function show(tiles, first) {
    batch = tiles;
    watcher.disconnect();
    batch.forEach((tile, place) => {
      const { id } = tile.row;
      Object.assign(tile, { mark: h("span.mark"), isInView: false });
      tile.element = h("button.tile", { type: "button", tabindex: "-1", title: id, "data-id": id, onclick: () => move(place) }, picture(tile.row, "small"), tile.mark);
      watcher.observe(tile.element);
    });
    fill(stage, h("div.tiles", {}, batch.map(({ element }) => element)));
    stage.scrollTop = 0;
    if (stage.getBoundingClientRect().top < 0) scrollTo(0, 0); // on a phone, Accept is below the tiles
    select(first);
  }

  /** A batch never changes once it shows, so it waits for all its rows and their pictures. */
  function showNext() {
    const rows = app.queue.filter((row) => isLoaded(row, "small") || isLoading(row, "small")).slice(0, BATCH);
    if (rows.length < BATCH && requested === "no") {
      requested = "asked";
      synced().then(() => ((requested = "replied"), changed()));
    }
    const isWhole = rows.length === BATCH || (rows.length > 0 && requested === "replied");
    if (!isWhole || !rows.every((row) => isLoaded(row, "small"))) return (isWaiting = true);
    if (isWaiting) arrived();
    isWaiting = false;
    // Tiles with no guess come first. Equal guesses are grouped, so that a wrong one stands out.
    show(rows.sort((a, b) => compare(guessOf(a.hint), guessOf(b.hint))).map(makeTile), 0);
  }

  function chip(tile) {
    const [answer, draft, guess] = [answerOf(tile.row), draftOf(tile), guessOf(tile.hint)];
    if (draft) return draft.value ? [".draft", labelText(correction(tile).value)] : [".open", `${draft.text}?`];
    if (answer) return ["", answer === SKIP ? "Skipped" : labelText(answer)];
    return guess ? [".guess", labelText(guess)] : [".open", tile.row.reason === "audit" ? "Audit: label it" : "Label it"];
  }

  /** A guess may arrive, but it never changes. The selected tile's waits, if showing it would move keys or undo typing. */
  function takeGuess(tile) {
    const isSelected = tile === batch[at];
    if (isSelected && (classes().length > KEYS.length || draftOf(tile) || chooser.isTyping())) return;
    tile.hint = tile.row.hint;
    if (!isSelected) return;
    select(at);
    if (isTags()) surprised(); // a key now unticks what it would have ticked
  }

  function draw() {
    batch?.forEach((tile, place) => {
      if (!tile.hint && tile.row.hint) takeGuess(tile);
      const [kind, text] = chip(tile);
      redraw(tile.mark, [kind, text], () => ((tile.seenAt = undefined), h(`span.chip${kind}`, {}, wrappable(text))));
      if (tile.isInView) tile.seenAt ??= performance.now();
      tile.element.setAttribute("aria-current", String(place === at));
    });
    const n = batch ? guessed().length : 0;
    const words = n ? `Accept ${n} ${n === 1 ? "guess" : "guesses"}` : batch?.some(draftOf) ? "Save and go on" : "Next images";
    redraw(caption, [Boolean(batch), n > 0], () => batch && h("span", {}, n ? "Dashed labels are guesses. Correct, then accept." : "Label each image in turn."));
    redraw(accept, words, () => [words, h("kbd", {}, "Shift+Enter")]);
    accept.disabled = !n && !batch?.some((tile) => answerOf(tile.row) || draftOf(tile));
    skip.disabled = !batch?.[at];
  }

  return {
    chooser,
    sizes: [2 * BATCH, BATCH],
    actions: [skip, accept],
    question: () => batch?.[at],
    hasRows: () => batch !== null,
    undone({ changes, place }) {
      place.typed?.forEach(([id, draft]) => drafts.set(id, draft));
      const tiles = place.batch ?? [changes[0].row].filter((row) => isLoaded(row, "small")).map(makeTile);
      const wanted = tiles.findIndex(({ row }) => row === changes[0].row);
      if (tiles === batch) (at = -1), move(wanted); // which saves no ticks
      else if (!tiles.length) batch = null; // its row leads the queue
      else show(tiles, wanted);
    },
    update() {
      app.queue.forEach((row) => picture(row, "small"));
      if (!batch) showNext();
      draw();
    },
    onKey(event) {
      const { key, repeat, timeStamp } = event;
      if (key === "Enter" && event.shiftKey) return repeat || acceptAll(), true;
      if (key === "Delete" || key === "Backspace") {
        if ((key === "Delete" ? chooser.isTyping() : chooser.hasText()) || timeStamp - typedAt < ERASING_MS) return (typedAt = timeStamp), false;
        if (!repeat) mark(SKIP);
        return true;
      }
      if (key.startsWith("Arrow") && at < 0) return move(batch.length - 1), true;
      if ((key === "ArrowLeft" || key === "ArrowRight") && !chooser.isTyping()) return move(at + (key === "ArrowLeft" ? -1 : 1)), true;
      const isUsed = at >= 0 && chooser.onKey(event);
      if (isCharacter(event) && !isUsed) typedAt = timeStamp;
      return isUsed;
    },
  };
}
