// Every change to the labels or the classes goes through here, so that one history serves undo on every screen.

import { count } from "./dom.js";
import { answerOf, labelText, SKIP, today } from "./labels.js";
import { answer, app, changed, flush, notify, post, synced } from "./server.js";

const MAX_STEPS = 200;
// A step has its round, `words(today)`, and either the server's `key` or `changes`: [{row, before, after, sent}].
let steps = [];
let undoing = null; // the request that undoes an edit of the classes

/** What has been typed or ticked for a row and not yet saved, by id. */
export const drafts = new Map();

function send(row, value, seen) {
  const text = (one) => (one === SKIP ? "" : one);
  return answer(row, text(value), value === SKIP ? "skip" : value && row.reason, text(seen));
}

function record(step) {
  steps = [...steps.slice(1 - MAX_STEPS), { round: app.state.round, ...step }];
  app.message = null;
}

/** Return the last step that took effect. */
export function lastStep() {
  while (steps.at(-1)?.changes?.every(({ sent }) => sent.isRefused)) steps.pop();
  return steps.at(-1);
}

export const describe = (step) => step.words((label) => today(label, step.round));

/**
 * Answer rows, as one step: [{row, value, seen}], where `seen` is the answer that was on screen.
 * `place` is null in a list. On the Label screen it is {}, or {batch} in the grid.
 */
export function give(answers, place = null) {
  const changes = answers.map(({ row, value, seen = answerOf(row) }) => {
    drafts.delete(row.id);
    return { row, before: seen, after: value, sent: send(row, value, seen) };
  });
  app.queue = app.queue.filter((row) => !answerOf(row));
  const [{ row, after }] = changes;
  const words = (now) => (changes.length > 1 ? count(changes.length, "image") : `${after ? labelText(now(after)) : "no label"} (${app.state.images ? "" : "row "}${row.id})`);
  record({ changes, place, words });
}

/** Add, rename, describe, move or delete a class, or throw the server's refusal. */
export async function editClasses(route, body, words) {
  await flush();
  const { undo: key } = await post(route, body);
  await synced();
  record({ key, words });
  changed();
}

function takeBack({ changes, round, place }) {
  for (const { row, before, after, sent } of changes.toReversed()) {
    if (sent.isRefused) continue;
    send(row, today(before, round), today(after, round));
    row.undone = { label: after === SKIP ? "" : after, round };
    if (place && !before) app.queue = [row, ...app.queue.filter(({ id }) => id !== row.id)];
  }
}

async function undoEdit(step) {
  try {
    await flush();
    await post("undo", { key: step.key });
    await synced();
    return true;
  } catch (error) {
    if (!error.status) steps.push(step); // the server never heard, so it can be tried again
    notify(`That could not be undone. ${error.message}`);
    return false;
  }
}

/** Undo the last step, and pass it to `show`. Answers are undone at once, and classes when the server has replied. */
export async function undo(show) {
  while (undoing) await undoing;
  const step = lastStep() && steps.pop();
  if (step?.changes) takeBack(step);
  else if (step && !(await (undoing = undoEdit(step).finally(() => (undoing = null))))) return;
  app.message = () => (step ? `Undone: ${describe(step)}` : "There is nothing to undo.");
  show(step);
  changed();
}
