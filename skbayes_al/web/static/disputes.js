// Rows that people answered differently, and the rulings that settle them.

import { makeChooser } from "./chooser.js";
import { button, count, empty, fill, h, number, offer, redraw, wrappable } from "./dom.js";
import { arrived, asked, dropKey, surprised } from "./gestures.js";
import { lastStep, rule, rulings } from "./history.js";
import { content, isLoaded, rowName, summary } from "./item.js";
import { isTags, joinTags, labelText, SKIP, splitLabel, currentName } from "./labels.js";
import { app, changed, get } from "./server.js";

const PAGE = 48;

function ownRuling({ id }) {
  const sent = rulings.get(id);
  return sent?.isRefused ? undefined : sent;
}

/** Return a row's ruling, or "" for none: this tab's latest, or else what the server last said. */
function rulingOf(row) {
  const { label, status, round } = ownRuling(row) ?? (row.isRuled ? row : { label: "" });
  return status === "skip" ? SKIP : currentName(label, round);
}

const isOpen = (row) => !rulingOf(row) && (row.isOpen || row.isRuled);
const isOwn = (row) => Boolean(row.mayReopen || ownRuling(row));
const isSettled = (row) => Boolean(rulingOf(row));

/** Return each different answer, with who gave it. */
function answersOf({ votes, round }) {
  const authors = new Map();
  for (const { by, label, isRuling } of votes) {
    const name = currentName(label, round);
    authors.set(name, [...(authors.get(name) ?? []), isRuling ? `${by} (ruling)` : by]);
  }
  return [...authors];
}

function sharedTags(row) {
  const sets = answersOf(row).map(([label]) => splitLabel(label));
  const tags = sets.flat().filter((tag) => sets.every((set) => set.includes(tag)));
  return tags.length ? joinTags(tags) : "";
}

function badge(row) {
  if (isSettled(row)) return `Settled: ${labelText(rulingOf(row))}`;
  if (!isOpen(row)) return "The answers now agree";
  return row.reason === "audit" && "Audit row: the accuracy waits for this ruling";
}

const names = (authors) => authors.map((name, at) => [at > 0 && ", ", h("bdi", {}, name)]);

function chips(row) {
  const chip = ([label, authors]) => h("span.chip.vote", {}, h("span.muted", {}, names(authors), ": "), wrappable(labelText(label)));
  return [answersOf(row).map(chip), isSettled(row) && h("span.chip", {}, "settled: ", wrappable(labelText(rulingOf(row)))), row.reason === "audit" && h("span.chip.none", {}, "audit")];
}

/** As on the Label screen, a dispute stays on screen until the person acts. */
export function disputesScreen({ status, undo }) {
  const rows = new Map(); // by id, so that each keeps its pictures
  const entries = new Map();
  let found = null; // the server's last reply
  let [shown, drawnFacts, failure] = [null, null, ""];
  let isChanging = false; // a ruling that stands
  let [nWanted, fetched, isFetching] = [PAGE, null, false];

  const chooser = makeChooser(settle);
  const [caption, votes, remark] = [h("div.caption"), h("div.votes", { role: "group", "aria-label": "Answers" }), h("p.muted")];
  const stage = h("div.stage", { id: "stage", tabindex: "0", "aria-live": "polite" });
  const back = button("", "Undo", undo, "←");
  const next = button("", "Next", moveOn, "→");
  const skip = button(".quiet", "Give it no label", () => settle(SKIP));
  const reopen = button("", "Take it back", () => (rule(shown, "", rulingOf(shown), true), changed(), asked()));
  const change = button("", "Change the ruling", () => (([isChanging, drawnFacts] = [true, null]), change.blur(), changed(), asked()));
  const keepFocus = { onmousedown: (event) => event.preventDefault() };
  const amend = h("div.actions.amend", keepFocus, change, reopen);
  const side = h("section.card.side", { "aria-label": "Ruling" }, votes, amend, remark, chooser.element, h("div.actions", keepFocus, back, next), h("div.row.spread.foot", keepFocus, status, skip));
  const workspace = h("div.workspace", {}, h("section.card.work", { "aria-label": "Row" }, caption, stage), side);
  const kind = h("select", { "aria-label": "Show", onchange: () => (show(listed()[0]), changed(), asked()) });
  const [about, list, nothing] = [h("p.muted"), h(app.state.images ? "div.tiles.many" : "div.entries"), h("div")];
  const more = button(".more", "Show more", () => ((nWanted += PAGE), changed()));

  const wantsSettled = () => kind.value === "settled";
  const all = () => (found?.items ?? []).map(({ id }) => rows.get(id));
  const listed = () => all().filter(wantsSettled() ? isSettled : isOpen);
  const isAsking = () => Boolean(shown) && (isOpen(shown) || isChanging);
  const canRule = () => isAsking() && isLoaded(shown, "large");
  const factsOf = (row) => JSON.stringify([answersOf(row), isOpen(row), badge(row)]);

  function show(row = null) {
    [shown, drawnFacts, isChanging] = [row, null, false];
    stage.dataset.id = row?.id ?? "";
    stage.scrollTop = 0;
    fill(stage, row && content(row));
  }

  function following() {
    const others = listed();
    const at = others.indexOf(shown);
    return [...others.slice(at + 1), ...others.slice(0, Math.max(at, 0))][0];
  }

  function moveOn() {
    if (next.disabled) return;
    show(following());
    changed();
    asked();
  }

  function settle(value) {
    if (!canRule()) return;
    const after = following();
    rule(shown, value, rulingOf(shown), isOwn(shown));
    show(isChanging ? shown : after);
    changed();
    asked();
  }

  function drawDispute() {
    if (drawnFacts !== factsOf(shown)) {
      if (drawnFacts) surprised(); // a colleague has changed it while it was on screen
      const words = badge(shown);
      const vote = ([label, authors]) =>
        h("button.vote", { type: "button", disabled: !isAsking(), ...keepFocus, onclick: () => settle(label) }, h("span.name", {}, wrappable(labelText(label))), h("span.muted", {}, names(authors)));
      fill(caption, h("span.id", {}, rowName(shown)), words && h("span.badge", { title: words }, words));
      fill(votes, answersOf(shown).map(vote));
      chooser.element.hidden = skip.hidden = !isAsking();
      chooser.show(undefined, { label: isTags() ? sharedTags(shown) : "" });
      if (isAsking()) chooser.focus();
      drawnFacts = factsOf(shown);
    }
    const own = { classes: "any class", tags: "tick the right tags", number: "type the right number" }[app.state.task];
    fill(remark, isAsking() && `Choose the right answer above, or ${own}.`);
    chooser.element.classList.toggle("idle", !canRule());
    chooser.refresh();
    amend.hidden = !isSettled(shown) || isChanging;
    reopen.hidden = !isOwn(shown);
    next.disabled = !following() && listed().includes(shown);
    back.disabled = !lastStep();
  }

  function entryOf(row) {
    if (!entries.has(row.id)) {
      const onclick = () => (show(row), changed(), asked(), scrollTo(0, 0));
      const parts = [!app.state.images && h("span.id", {}, row.id), summary(row), h("span.chips")];
      entries.set(row.id, h(app.state.images ? "button.tile" : "button.entry", { type: "button", title: row.id, "data-id": row.id, onclick }, parts));
    }
    const entry = entries.get(row.id);
    redraw(entry.lastChild, factsOf(row), () => chips(row));
    entry.setAttribute("aria-current", String(row === shown));
    isLoaded(row, "small"); // which fetches it again, if need be
    return entry;
  }

  function drawList() {
    // The server's counts don't know of the rulings that are on their way.
    const total = (n, was, is) => n - all().filter(was).length + all().filter(is).length;
    const [nOpen, nSettled] = [total(found.open, (row) => row.isOpen, isOpen), total(found.settled, (row) => row.isRuled, isSettled)];
    offer(kind, [["open", `To settle (${number(nOpen)})`], ["settled", `Settled (${number(nSettled)})`]], kind.value);
    const hidden = found.hidden > 0 && `${count(found.hidden, "more dispute")} will show once you have given your own answer, under Label.`;
    fill(about, !wantsSettled() && hidden);
    const elements = listed().map(entryOf);
    redraw(list, listed().map(({ id }) => id), () => elements);
    more.hidden = (wantsSettled() ? found.settled : found.open) <= nWanted;
  }

  function drawNothing() {
    const open = ["No disputes", "A row shows here when two people give it different answers."];
    const words = failure ? ["Nothing to show", failure] : !found ? ["Working…"] : wantsSettled() ? ["No dispute has been settled"] : open;
    redraw(nothing, words, () => empty(...words));
  }

  async function fetchDisputes() {
    isFetching = true;
    const saved = [...rulings.values()].filter((change) => !app.outbox.includes(change));
    try {
      found = await get("disputes", { rows: nWanted, shown: shown?.id ?? "" });
      found.items.forEach((item) => rows.set(item.id, Object.assign(rows.get(item.id) ?? {}, item, { round: found.round })));
      saved.forEach((change) => rulings.get(change.id) === change && rulings.delete(change.id));
      failure = "";
    } catch (error) {
      failure = error.message;
    }
    isFetching = false;
    changed();
  }

  const listCard = h("section.card.stack", { "aria-label": "Disputes" }, h("div.row.tools", {}, kind, about), nothing, list, more);
  return {
    element: h("div.stack.disputes", {}, workspace, listCard),
    chooser: () => (isAsking() ? chooser : undefined),
    hasStatus: () => Boolean(shown),
    undone(step) {
      const row = step?.isRuling && step.changes[0].row;
      if (!row) return surprised();
      if (!rows.has(row.id)) rows.set(row.id, row);
      kind.value = isSettled(rows.get(row.id)) ? "settled" : "open";
      show(rows.get(row.id));
      changed();
      asked();
    },
    update() {
      const { team, busy } = app.state;
      const unsaved = app.outbox.filter((change) => change.ruling).length;
      const now = JSON.stringify([team?.version, busy, app.version, nWanted, unsaved, app.problem]);
      if (now !== fetched && !isFetching) {
        fetched = now;
        fetchDisputes();
      }
      if (!shown && listed().length) (show(listed()[0]), arrived());
      workspace.hidden = !shown;
      kind.hidden = !found;
      more.hidden = true;
      nothing.hidden = listed().length > 0;
      if (shown) drawDispute();
      if (shown && !workspace.contains(status)) side.lastChild.prepend(status);
      if (found) drawList();
      drawNothing();
    },
    onKey(event) {
      const { key, repeat, altKey, target } = event;
      if ((altKey && key.startsWith("Arrow")) || target === kind) return false;
      if (key === "ArrowLeft" && !(canRule() && chooser.isTyping())) return repeat || undo(), true;
      if (!shown) return false;
      if (key === "PageDown" || key === "PageUp") return stage.scrollBy(0, (key === "PageDown" ? 0.85 : -0.85) * stage.clientHeight), true;
      if (key === "ArrowRight" && !(canRule() && chooser.hasText())) return repeat || moveOn(), true;
      return canRule() ? chooser.onKey(event) : isAsking() && dropKey(event);
    },
  };
}
