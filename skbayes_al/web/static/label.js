// The labelling screen: one row at a time or, for images, a grid of them.

import { makeChooser } from "./chooser.js";
import { button, compare, count, empty, fill, h, redraw } from "./dom.js";
import { content, labelText, picture } from "./item.js";
import { tiles } from "./progress.js";
import { answer, app, changed, syncSoon } from "./server.js";

const AHEAD = 5; // rows in hand, so that the next one never waits for the server
const BATCH = 12;
const MAX_UNDO = 200;
const SKIP = Symbol("skip");
const DRAWN = {
  audit: "Audit row: drawn at random to measure accuracy, with no hint",
  random: "Drawn at random, for the stopping rule",
};

let history = []; // of steps: {answers: [{item, label, was}], batch}
let isGrid = false;

/** Earlier answers can't be undone once their classes have other names. */
export function forgetHistory() {
  history = [];
  app.queue.forEach((item) => (item.hint = item.undone = undefined));
}

/** Give a row a label, SKIP or, to take its answer back, undefined. */
function send(item, label) {
  const text = (value) => (value === SKIP ? "" : (value ?? ""));
  answer(item, text(label), label === SKIP ? "skip" : label ? item.status : "", text(item.given));
  item.given = label;
}

function submit(answers, batch) {
  const step = { answers: answers.map((one) => ({ ...one, was: one.item.given })), batch };
  answers.forEach(({ item, label }) => send(item, label));
  app.queue = app.queue.filter((item) => !item.given);
  history = [...history.slice(1 - MAX_UNDO), step];
}

function takeBack() {
  const step = history.pop();
  for (const { item, label, was } of step?.answers.toReversed() ?? []) {
    send(item, was);
    item.undone = label === SKIP ? "" : label;
    if (!was) app.queue = [item, ...app.queue.filter(({ id }) => id !== item.id)];
  }
  return step;
}

function nothingToShow() {
  const { left, pending, busy, errors } = app.state;
  if (app.problem) return empty("No more rows can be fetched", "Labelling goes on once the problem above is put right.");
  if (!left) return empty("Every row has an answer", h("a", { href: "#predictions" }, "Download the results"));
  if (pending || busy || app.outbox.length || errors.features) return empty("Getting the next rows ready…");
  return empty("The last rows are open in another tab", "Label them there, or close that tab.");
}

function lastAnswer() {
  const answers = history.at(-1)?.answers;
  if (!answers) return "";
  if (answers.length > 1) return `Last: ${count(answers.length, "image")}`;
  return answers[0].label === SKIP ? "Last: skipped" : `Last: ${labelText(answers[0].label)}`;
}

function oneAtATime(stage, caption) {
  let shown = null;
  const give = (label) => shown && (submit([{ item: shown, label }]), changed());
  const chooser = makeChooser(give);
  const undo = () => (takeBack(), changed());
  const scroll = (pages) => stage.scrollBy(0, 0.85 * pages * stage.clientHeight);
  return {
    chooser,
    sizes: [AHEAD, 2],
    actions: [button("", "Undo", undo, "←"), button("", "Skip", () => give(SKIP), "→")],
    undo,
    keys: { ArrowLeft: undo, ArrowRight: () => give(SKIP), PageDown: () => scroll(1), PageUp: () => scroll(-1) },
    update() {
      if (app.state.images) app.queue.slice(0, AHEAD).forEach((item) => picture(item, "large"));
      const item = app.queue[0] ?? null;
      if (item && item !== shown) {
        stage.scrollTop = 0;
        // The hint is not refreshed while the row shows: keys must not move under a hand.
        chooser.show({ hint: item.hint, label: item.undone });
        fill(stage, content(item));
        fill(caption, h("span.id", {}, app.state.images ? item.id : `Row ${item.id}`), item.status && h("span.badge", {}, DRAWN[item.status]));
      }
      stage.dataset.id = item?.id ?? "";
      return (shown = item);
    },
  };
}

/** An answer for one tile is saved at once. The model's guesses wait to be accepted. */
function grid(stage, caption) {
  let batch = [];
  let at = 0;
  let isTouched = false;
  const chooser = makeChooser(mark);
  const accept = h("button.primary", { type: "button", onclick: acceptAll });
  const guessed = () => batch.filter((item) => item.guess && !item.given);

  function select(place) {
    at = Math.min(Math.max(place, 0), batch.length - 1);
    const { hint, given, guess } = batch[at];
    chooser.show({ hint, label: given === SKIP ? "" : (given ?? guess) });
    draw();
  }

  function move(place) {
    if (!batch.length) return;
    isTouched = true;
    document.activeElement.blur(); // so that Enter goes to the chooser
    select(place);
    stage.querySelector("[aria-current=true]").scrollIntoView({ block: "nearest" });
  }

  function mark(label) {
    if (!batch.length) return;
    submit([{ item: batch[at], label }], batch);
    const isLast = at === batch.length - 1;
    move(at + 1);
    if (isLast) accept.focus();
    changed();
  }

  function acceptAll() {
    if (accept.disabled) return;
    const answers = guessed().map((item) => ({ item, label: item.guess }));
    if (answers.length) submit(answers, batch);
    batch = [];
    accept.blur();
    changed();
  }

  function undo() {
    const step = takeBack();
    if (!step) return;
    batch = step.batch ?? [step.answers[0].item];
    move(batch.indexOf(step.answers[0].item));
    changed();
  }

  function start(items) {
    items.forEach((item) => (item.guess = item.hint?.guess));
    // Those that need an answer lead. Like guesses stand together, so an odd one stands out.
    batch = items.sort((a, b) => compare(a.guess ?? "", b.guess ?? ""));
    isTouched = false;
    select(0);
  }

  function tile(item, place) {
    const value = item.given ?? item.guess;
    const text = value === SKIP ? "Skipped" : value ? labelText(value) : item.status === "audit" ? "Audit: label it" : "Label it";
    return h(
      "button.tile",
      { type: "button", tabindex: "-1", title: item.id, "data-id": item.id, "aria-current": String(place === at), onclick: () => move(place) },
      picture(item, "small"),
      h(item.given ? "span.chip" : value ? "span.chip.guess" : "span.chip.open", {}, text),
    );
  }

  function draw() {
    const n = guessed().length;
    fill(stage, h("div.tiles", {}, batch.map(tile)));
    fill(caption, h("span", {}, n ? "Dashed labels are guesses. Correct the wrong ones, and accept the rest." : "Label each image in turn."));
    fill(accept, n ? `Accept ${n} ${n === 1 ? "guess" : "guesses"}` : "Next images", h("kbd", {}, "Shift+Enter"));
    accept.disabled = !batch.some((item) => item.given ?? item.guess);
  }

  return {
    chooser,
    sizes: [2 * BATCH, BATCH],
    actions: [button("", "Undo", undo, "Ctrl+Z"), button("", "Skip", () => mark(SKIP), "Del"), accept],
    undo,
    acceptAll,
    keys: { ArrowLeft: () => move(at - 1), ArrowRight: () => move(at + 1), Delete: () => mark(SKIP) },
    update() {
      const next = app.queue.slice(0, BATCH);
      app.queue.forEach((item) => picture(item, "small"));
      const isIntact = batch.length && batch.every((item) => item.given || app.queue.includes(item));
      const isBetter = batch.length < next.length || batch.some((item) => item.hint && !item.guess);
      if (isIntact && (isTouched || !isBetter || chooser.isTyping())) return true;
      if (next.length) start(next);
      else batch = [];
      return batch.length;
    },
  };
}

export function labelScreen() {
  const element = h("div.label-screen");
  const standing = h("div.stats");
  const last = h("p.muted.last");
  let mode, stage, caption, side;

  function setMode(wantsGrid) {
    isGrid = wantsGrid;
    stage = h("div.stage", { id: "stage", tabindex: "0", "aria-live": isGrid ? null : "polite" });
    caption = h("div.caption");
    mode = (isGrid ? grid : oneAtATime)(stage, caption);
    [app.want, app.need] = mode.sizes;
    // The server deals the surplus again, perhaps after better rows.
    app.queue = app.queue.slice(0, app.want);
    const choice = (text, value) => h("button", { type: "button", "aria-pressed": String(isGrid === value), onclick: () => (setMode(value), changed()) }, text);
    const modes = app.state.images && h("div.switch", { role: "group", "aria-label": "View" }, choice("One", false), choice("Grid", true));
    const actions = h("div.actions", { onmousedown: (event) => event.preventDefault() }, mode.actions);
    side = h("section.card.side", { "aria-label": "Label" }, mode.chooser.element, actions, last);
    const work = h("section.card.work", { "aria-label": "Row" }, h("div.row.spread", {}, caption, modes), stage);
    fill(element, h(isGrid ? "div.desk.is-grid" : "div.desk", {}, work, side), standing);
    syncSoon();
  }

  setMode(isGrid);
  return {
    element,
    update() {
      const hasRows = Boolean(mode.update());
      if (!hasRows) {
        fill(stage, nothingToShow());
        fill(caption);
      }
      mode.chooser.element.hidden = !hasRows;
      mode.chooser.refresh();
      mode.actions[0].disabled = !history.length;
      mode.actions.slice(1).forEach((action) => (action.hidden = !hasRows));
      fill(last, lastAnswer());
      const facts = { ...app.state, busy: null, pending: null };
      redraw(standing, facts, () => tiles(app.state));
    },
    onKey(event) {
      const { key, repeat } = event;
      const isTyping = mode.chooser.isTyping();
      if ((event.ctrlKey || event.metaKey) && !event.altKey) {
        return key === "z" && !isTyping && (repeat || mode.undo(), true);
      }
      if (event.altKey && key.startsWith("Arrow")) return false;
      if (key === "Enter" && event.shiftKey && mode.acceptAll) return repeat || mode.acceptAll(), true;
      if (mode.keys[key] && (!isTyping || event.target.tagName !== "INPUT")) {
        const isMove = isGrid && key !== "Delete"; // a held key answers for one row
        return (repeat && !isMove) || mode.keys[key](), true;
      }
      return !mode.chooser.element.hidden && mode.chooser.onKey(event);
    },
  };
}
