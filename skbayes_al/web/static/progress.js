// The Progress screen: counts, audited accuracy, the curve, and whether to stop.

import { auditButton } from "./audit.js";
import { axes, ticks } from "./axes.js";
import { bestChart, bestTiles, bestTitle } from "./best.js";
import { count, empty, figure, fill, h, meter, number, redraw, svg, wrappable } from "./dom.js";
import { isNumber, labelText } from "./labels.js";
import { referencesButton } from "./lists.js";
import { app, get } from "./server.js";
import { sharesSection } from "./shares.js";
import { drawSources } from "./sources.js";
import { teamSection } from "./team.js";

const MORE_AUDITS = 50;
const SCORES = { classes: "Accuracy", tags: "Exact match", number: "Mean absolute error" };
const scoreName = () => (app.state.find ? "Found" : SCORES[app.state.task]);
// Only all and none are 100% and 0%.
const wholePercent = (value) => (value % 100 ? Math.min(Math.max(Math.round(value), 1), 99) : value);
const score = (value) => (value === null ? "any amount" : app.state.find ? number(value) : isNumber() ? figure(value) : `${wholePercent(value)}%`);

function tile(title, value, detail, isGood) {
  return h(isGood ? "div.card.stat.good" : "div.card.stat", {}, h("h3", {}, title), h("p.value", {}, value), h("p.muted", {}, detail));
}

function stopping({ left, audited, learnt, needs, checks, settled, canStop, unlearnt, caveat }) {
  if (!left) return ["Done", "Every row has an answer.", true];
  if (learnt === null) return ["Keep going", `The model starts once it has ${needs}${audited ? ", outside the audit" : ""}.`];
  if (unlearnt.length) return ["Keep going", `The model has no label of “${unlearnt[0]}”${unlearnt.length > 1 ? ` or of ${unlearnt.length - 1} more` : ""} to learn from. If a listed class has no rows, delete it under Classes.`];
  if (!checks.length) return ["Keep going", "It is too early to tell whether predictions have settled."];
  const span = `from ${count(checks.at(settled ? -1 : 0).from, "label")} to ${number(checks[0].to)}`;
  if (canStop) return ["You can stop", `Predictions changed little ${span}. See that the ${isNumber() ? "error is low" : "accuracy is high"} enough. ${caveat}`, true];
  if (settled) return ["Audit next", `Predictions changed little ${span}, but the audit can’t yet say how good they are. See Progress.`];
  if (checks[0].corrected) return ["Keep going", `More labels still help: ${number(checks[0].corrected)} of the last ${count(checks[0].to - checks[0].from, "label")} corrected the model’s answer.`];
  if (checks[0].passed) return ["Nearly there", `Predictions changed little ${span}. More will show whether that lasts.`];
  return ["Keep going", `Predictions still changed ${span}.`];
}

function reading({ search }) {
  if (search && search.n_read === search.n_rows) return ["Done", "Every row has been read.", true];
  if (search?.obstacle) return ["Label skipped rows", `${search.obstacle} They are under Review.`];
  if (!search?.n_found) return ["Keep going", "Rows come at random until the first is found."];
  const recall = `${Math.round(100 * search.recall)}%`;
  if (search.is_done) return ["You can stop", `With 95% certainty, at least ${recall} of them have been found.`, true];
  if (search.needs_random) return ["Keep going", `${count(search.n_random_left, "more random row")} without a match would show that ${recall} are found.`];
  return ["Keep going", `It is too early to show that ${recall} of them have been found.`];
}

/** Count only this person's labels: the team's total would reveal that a colleague has labelled the same row. */
function ownTile({ labels, audited, skipped }) {
  return tile("Your labels", number(labels + audited), [`${number(audited)} for the audit`, skipped && `${number(skipped)} skipped`].filter(Boolean).join(", "));
}

/** Return the three figures that are also shown under the labelling screen. */
export function tiles(state, isOwn = false) {
  const { labels, audited, skipped, copies, left, ownLeft, audit, find, best, by } = state;
  const others = [audited && `${number(audited)} for the audit`, skipped && `${number(skipped)} skipped`, copies && `${number(copies)} more as ${state.title ? "duplicates" : "exact copies"}`, `${number(left)} left`, ownLeft !== left && `${number(ownLeft)} of them yours`];
  const done = isOwn ? ownTile(state.team) : tile(`${find || best ? "Read" : "Labelled"}${by ? " by everyone" : ""}`, number(labels + audited), others.filter(Boolean).join(", "));
  if (best) return [done, ...bestTiles(state).map((parts) => tile(...parts))];
  if (find) {
    const found = by && !isOwn ? state.team.found : state.classes.find(({ name }) => name === find).count;
    return [done, tile(isOwn ? "Found by you" : "Found", number(found), `labelled “${find}”`), tile("Enough?", ...reading(state))];
  }
  return [done, tile(scoreName(), ...measured(audit)), tile("Enough?", ...stopping(state))];
}

/** Lead with the interval, unless the audit supports a point estimate. */
function measured(audit) {
  if (!audit) return ["Unknown", "Every tenth row is drawn to measure it."];
  const range = `${score(audit.low)} to ${score(audit.high)}`;
  const scope = audit.narrowed ? ", for only a part of the rows: see Progress" : audit.partial ? ", for rows like those not yet labelled" : "";
  const basis = `from ${count(audit.rows, "audit row")}${audit.unknown ? ` and ${number(audit.unknown)} with no label` : ""}${scope}`;
  if (audit.hasFigure) return [score(audit.value), `95% interval ${range}, ${basis}`];
  return audit.high === null ? ["Unknown", `No upper limit can be set ${basis}.`] : [range, `95% interval, ${basis}`];
}

function chart(points, width) {
  const xs = ticks(Math.max(points.at(-1).labels, 5));
  const { find } = app.state;
  const highest = Math.max(...points.map((point) => point.high ?? point.value));
  const ys = ticks(find ? Math.max(highest, 5) : isNumber() ? highest || 1 : 100);
  const { x, y, draw } = axes(width, xs, ys, find ? "rows read" : "labels learnt from", score);
  const line = (name) => points.map((point) => `${x(point.labels)},${y(point[name] ?? ys.at(-1))}`);
  // The labelled rows alone would overstate the score, so then there is only the band.
  const hasLine = !points.at(-1).unknown;
  const words = (point) => `${hasLine ? score(point.value) : `${score(point.low)} to ${score(point.high)}`} at ${count(point.labels, "label")}`;
  return draw(
    `${scoreName()}: ${points.slice(find ? -1 : 0).map(words).join(", ")}`,
    !find && svg("polygon", { points: [...line("high"), ...line("low").reverse()].join(" ") }),
    hasLine && svg("polyline", { points: line("value").join(" ") }),
    !find && hasLine && points.map((point) => svg("circle", { cx: x(point.labels), cy: y(point.value), r: 4 }, svg("title", {}, words(point)))),
  );
}

function auditAdvice({ audit, auditsLeft, sampleWarnings }) {
  const [margin, nMore] = audit?.narrower ?? [];
  const text = [
    "The band is the 95% interval, on audit rows that the model never learns from.",
    audit && `Always answering “${labelText(audit.constant)}” would ${isNumber() ? "be off by" : "score"} ${score(audit.baseline)}.`,
    audit?.partial && "This leaves out the rows that were labelled beforehand, which can’t be audited.",
    audit?.omitsCopies && "It leaves out exact copies of training rows, on which the model does better.",
    nMore <= auditsLeft && `About ${number(nMore)} more audit rows would narrow the interval to ${isNumber() ? figure(margin) : count(margin, "point")} either way.`,
  ];
  const lines = [audit && text.filter(Boolean).join(" "), ...sampleWarnings];
  return [h("div", {}, lines.map((line) => line && h("p.muted", {}, line))), auditButton(MORE_AUDITS, (n) => `Audit ${count(n, "more row")}`)];
}

function classTable({ classes, task, by }, scores) {
  if (!classes.length) return empty("Nothing to count yet", h("a", { href: "#label" }, "Label a few rows"));
  const most = Math.max(...classes.map((one) => one.count), 1);
  const share = (part) => (part?.rows ? [`${part.right} of ${part.rows}`, h("small", {}, `${part.low}% to ${part.high}%`)] : "–");
  const row = ({ name, count: n }) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, wrappable(name)),
      h("td", {}, h("span.amount-bar", {}, h("span", {}, number(n)), meter(n / most))),
      scores.size > 0 && ["recall", "precision"].map((kind) => h("td", {}, share(scores.get(name)?.[kind]))),
    );
  const headers = [task === "tags" ? "Tag" : "Class", by ? "Your labels" : "Labels", ...(scores.size ? ["Audit recall", "Audit precision"] : [])];
  const ranked = [...classes].sort((a, b) => b.count - a.count);
  return h("table", {}, h("thead", {}, h("tr", {}, headers.map((text) => h("th", { scope: "col" }, text)))), h("tbody", {}, ranked.map(row)));
}

function exportSection() {
  const failure = h("p.error", { role: "alert", hidden: true });
  const control = referencesButton((text) => (fill(failure, text).hidden = !text));
  const text = "The references that you have found so far, each once, with none of the model’s guesses.";
  return control && h("section.card", {}, h("h2", {}, "For your reference manager"), failure, h("div.row.spread", {}, h("p.muted", {}, text), control));
}

export function progressScreen() {
  const [stats, curve, advice, table, notes] = [h("div.stats"), h("div"), h("div.row.spread"), h("div"), h("ul.notes")];
  const section = (title, ...children) => h("section.card", {}, h("h2", {}, title), children);
  const audited = h("div");
  const [shares, team, sources] = [sharesSection(), teamSection(), h("div.stack", { id: "sources" })];
  let details = { scores: {}, sources: [], notes: [] };
  let fetched = null;
  let isFetching = false;

  async function fetchSlowParts() {
    isFetching = true;
    try {
      details = await get("details");
      screen.update();
      const { points } = await get("curve");
      const draw = app.state.best ? bestChart : chart;
      const needs = app.state.find || app.state.best ? "It starts with the first label." : "It needs a model, and some audit rows to test it on.";
      fill(curve, points.length ? draw(points, Math.max(curve.clientWidth, 280)) : empty("No curve yet", needs));
    } catch (error) {
      fill(curve, empty("The curve could not be drawn", error.message));
    }
    isFetching = false;
  }

  fill(curve, empty("Working out the curve…"));
  const screen = {
    element: h(
      "div.stack",
      {},
      stats,
      exportSection(),
      team.element,
      app.state.weak && section("Weak labels", sources),
      app.state.best ? section(`${bestTitle()} as rows are read`, curve, audited) : app.state.find ? section("Found as rows are read", curve) : section(`${scoreName()} as labels grow`, curve, advice),
      !isNumber() && section(app.state.task === "tags" ? "Tags" : "Classes", table),
      shares.element,
      section("How the data was read", notes),
    ),
    update() {
      const { state } = app;
      redraw(stats, { ...state, busy: null }, () => tiles(state));
      redraw(advice, [state.audit, state.auditsLeft, state.sampleWarnings], () => auditAdvice(state));
      redraw(audited, [state.audit, state.sampleWarnings], () => [state.audit && `${scoreName()}: ${measured(state.audit).join("; ")}.`, ...state.sampleWarnings].map((line) => line && h("p.muted", {}, line)));
      redraw(table, [state.classes, details], () => classTable(state, new Map(Object.entries(details.scores))));
      redraw(notes, details, () => [...details.notes, `Labels are saved to ${state.file}.`].map((text) => h("li", {}, text)));
      redraw(sources, details.sources, () => details.sources.length > 0 && drawSources(details.sources));
      shares.update();
      team.update();
      const stage = JSON.stringify([state.learnt, state.audit, state.search, state.best, state.renames, state.weak && state.busy, state.pending > 0, innerWidth]);
      if (stage !== fetched && !isFetching) {
        fetched = stage;
        fetchSlowParts();
      }
    },
  };
  return screen;
}
