// Every change to the labels or the classes goes through here, so that one history serves undo on every screen.

import { count } from "./dom.js";
import { answerOf, labelText, SKIP, currentName } from "./labels.js";
import { answer, app, changed, flush, notify, post, synced } from "./server.js";

const MAX_STEPS = 200;
// A step has its round, `words(currentName)`, and either the server's `key` or `changes`: [{row, before, after, sent}].
let steps = [];
let pending = null; // the edit of the classes, or its undoing, that is with the server

/** What has been typed or ticked for a row and not yet saved, by id. */
export const drafts = new Map();
export const keepDraft = ({ id }, draft) => (draft ? drafts.set(id, draft) : drafts.delete(id));
export const nDrafts = () => app.queue.filter(({ id }) => drafts.has(id)).length;

/** This tab's rulings by id, until a list of disputes has caught up with them. */
export const rulings = new Map();

const text = (value) => (value === SKIP ? "" : value);

function sendRuling(row, value, seen) {
  const change = answer(row, text(value), value === SKIP ? "skip" : "", text(seen), { ruling: true, overrules: Boolean(seen) });
  rulings.set(row.id, change);
  return change;
}

function send(row, value, seen) {
  return answer(row, text(value), value === SKIP ? "skip" : value && row.reason, text(seen));
}

function record(step) {
  steps = [...steps.slice(1 - MAX_STEPS), { round: app.state.round, ...step }];
  app.message = null;
}

const isRefused = (step) => step?.changes?.every(({ sent }) => sent.isRefused);

/** Return the last step that took effect. */
export function lastStep() {
  while (isRefused(steps.at(-1))) steps.pop();
  return steps.at(-1);
}

export const describe = (step) => step.words((label) => currentName(label, step.round));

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

/** Settle a dispute or, with no value, take that back. `seen` is the ruling on screen, which may be a colleague's. */
export function rule(row, value, seen, isOwn) {
  const words = (now) => `${value ? `${labelText(now(value))}, as a ruling` : "a ruling taken back"} (${app.state.images ? "" : "row "}${row.id})`;
  record({ changes: [{ row, before: isOwn ? seen : "", after: value, sent: sendRuling(row, value, seen) }], isRuling: true, words });
}

/** Tell the server, and wait for the state that follows. */
async function tell(route, body) {
  await flush();
  const reply = await post(route, body);
  await synced();
  return reply;
}

/** Keep other edits and undo waiting for some work, so that each starts from what the last one left. */
function hold(work) {
  pending = work.catch(() => {}).then(() => (pending = null));
  return work;
}

/** Add, rename, describe, move or delete a class, or throw the server's refusal. `makeBody` is called in its turn. */
export async function editClasses(route, makeBody, words) {
  while (pending) await pending;
  await hold(tell(route, makeBody()).then(({ undo: key }) => record({ key, words })));
  changed();
}

function takeBack({ changes, round, place, isRuling }) {
  for (const change of changes.toReversed()) {
    const { row, before, after, sent } = change;
    if (sent.isRefused) continue;
    change.sent = (isRuling ? sendRuling : send)(row, currentName(before, round), currentName(after, round));
    row.undone = { label: after === SKIP ? "" : after, round };
    if (place && !before) app.queue = [row, ...app.queue.filter(({ id }) => id !== row.id)];
  }
}

async function undoEdit(step) {
  try {
    await tell("undo", { key: step.key });
    return true;
  } catch (error) {
    if (!error.status) steps.push(step); // the server never heard, so it can be tried again
    notify(`That could not be undone. ${error.message}`);
    return false;
  }
}

/** Undo the last step, and pass it to `show`. Answers are undone at once, and classes when the server has replied. */
export async function undo(show) {
  while (pending) await pending;
  const step = lastStep() && steps.pop();
  if (step?.changes) takeBack(step);
  else if (step && !(await hold(undoEdit(step)))) return;
  app.message = () => (step ? `${isRefused(step) ? "Not undone" : "Undone"}: ${describe(step)}` : "There is nothing to undo.");
  show(step);
  changed();
}
