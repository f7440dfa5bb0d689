// The labels and the classes in their current state. Every screen reads them here, and keeps no copy.

import { compare } from "./dom.js";
import { app } from "./server.js";

export const SKIP = Symbol("skip"); // an answer is this, a label, or "" for none
export const KEYS = [..."1234567890"];

export const isNumber = () => app.state.task === "number";
export const isTags = () => app.state.task === "tags";
export const noun = () => (isTags() ? "tag" : "class");
export const joinTags = (tags) => [...new Set(tags)].sort().join(";") || ";";

export function splitLabel(label) {
  if (app.state.task === "number" || !label || label === SKIP) return [];
  return isTags() ? label.split(";").filter(Boolean) : [label];
}

export const labelText = (label) => (label === SKIP ? "skipped" : isTags() ? splitLabel(label).join(", ") || "no tags" : label);

/** Return an answer or a name from an earlier round, after the renames and merges since. */
export function currentName(label, round) {
  const renamed = (first) => app.state.renames.reduce((name, [at, old, to]) => (name === old && round < at ? to : name), first);
  const names = splitLabel(label).map(renamed);
  return !names.length ? label : isTags() ? joinTags(names) : names[0];
}

/** Return a row's answer: the one on its way to the server, or else the one on disk. */
export function answerOf({ id }) {
  const { label = "", status, round = Infinity } = app.outbox.findLast((change) => change.id === id && !change.ruling) ?? app.saved.get(id) ?? {};
  return status === "skip" ? SKIP : currentName(label, round);
}

/** Take in the answers of a list's rows. Any that are known already are kept up to date by the server. */
export function learnAnswers(rows) {
  for (const { id, label, status } of rows) if (!app.saved.has(id)) app.saved.set(id, { label, status });
}

/** Return the classes in their order, with any that unsaved answers add. Many go by name, unless someone has arranged them. */
export function classes() {
  const all = new Map(app.state.classes.map((one) => [one.name, one]));
  for (const name of app.outbox.flatMap(({ label, round }) => splitLabel(currentName(label, round)))) {
    if (!all.has(name)) all.set(name, { name, count: 0 });
  }
  const list = [...all.values()];
  return list.length > KEYS.length && !app.state.arranged ? list.sort((a, b) => compare(a.name, b.name)) : list;
}

/**
 * Return the keys of classes that stand in this order, after those that have `given` ones.
 * A digit is its own key, unless it starts a longer number, as 1 does 10. Beside digits, those have no key. The others take what is left.
 */
export function keysFor(names, given = []) {
  const free = KEYS.filter((key) => !given.includes(key) && !names.includes(key));
  const hasDigits = names.some((name) => KEYS.includes(name));
  const own = (digit) => (given.includes(digit) || names.some((name) => name[0] === digit && /^\d[\d.]/.test(name)) ? undefined : digit);
  return [...given, ...names.slice(given.length).map((name) => (KEYS.includes(name) ? own(name) : hasDigits && /^\d+$/.test(name) ? undefined : free.shift()))];
}

/** Return the model's guess, unless it names a class that is gone. */
export function guessOf(hint) {
  const guess = currentName(hint?.guess ?? "", hint?.round);
  return splitLabel(guess).every((name) => app.state.classes.some((one) => one.name === name)) ? guess : "";
}

const spelling = (name) => name.toLowerCase().replace(/\s+/g, " ").replace(/^(-?\d+)[.,]00?$/, "$1");

/** Tell whether the server takes a typed name for this class. Single letters keep their case. */
export const isSameClass = (name, typed) => (/^\p{L}$/u.test(typed) ? name === typed : spelling(name) === spelling(typed));
