// Talking to the server. An answer waits in the browser's storage until it is on disk.

const POLL_MS = 1000;
const TIMEOUT_MS = 20_000;
const MAX_CHANGES = 200;
const token = new URLSearchParams(location.search).get("token") ?? "";
const tab = crypto.randomUUID();
const otherTabs = new BroadcastChannel(token);

export const app = {
  state: null, // as the server last gave it
  version: null, // of the answers, likewise
  saved: new Map(), // each row that a list has shown or that has changed: its {label, status} on disk
  queue: [], // this tab's rows to label, in turn
  outbox: [], // answers that are not on disk yet, oldest first
  orphans: [], // answers that an earlier run kept, for rows that the data no longer has
  notices: [], // messages that stay until dismissed
  message: null, // gives the words for what has just happened
  problem: null, // why nothing can be saved now
  isStored: true, // whether the outbox would outlast this tab
  ending: null, // "finished", or "restarted" once another run has taken the port
  want: 0, // rows to keep in the queue
  need: 0, // of those, how many to take at random rather than wait for
};

const listeners = [];
export const onChange = (listener) => listeners.push(listener);
export const changed = () => listeners.forEach((listener) => listener());

export const address = (path, query = {}) => `${path}?${new URLSearchParams({ ...query, token })}`;

export async function request(path, query, options) {
  let response;
  try {
    response = await fetch(address(path, query), options);
  } catch {
    throw new Error("The connection to skbayes-al is lost. If it has stopped, start it again and open its new address.");
  }
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

const waiting = new Map();

/** A slow question is asked once at a time: a browser has six connections, and saving needs one. */
export function get(name, query) {
  const key = address(name, query);
  if (!waiting.has(key)) {
    const reply = request(`api/${name}`, query).then((response) => response.json());
    waiting.set(key, reply.finally(() => waiting.delete(key)));
  }
  return waiting.get(key);
}

export async function post(name, body = {}, { query, ...options } = {}) {
  const headers = { "Content-Type": "application/json" };
  return (await request(`api/${name}`, query, { method: "POST", headers, body: JSON.stringify(body), ...options })).json();
}

export function notify(text) {
  if (!app.notices.includes(text)) app.notices.push(text);
  changed();
}

/** Put words on the status line, until the next answer. */
export function say(text) {
  app.message = () => text;
  changed();
}

let prefixes = null; // of this project's keys in the storage, newest format first
let nSent = 0;

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    app.isStored = false; // it is full, or turned off
  }
}

/** Queue an answer for a row that this tab saw with the label `was`. It gains `isRefused` if the server won't take it. */
export function answer({ id, reason, checksum }, label, status, was, more = {}) {
  const key = `${Date.now()}-${String(nSent++).padStart(7, "0")}-${tab}`;
  const change = { key, id, label, status, was, reason, checksum, round: app.state.round, ...more };
  app.outbox.push(change);
  withStorage((storage) => storage.setItem(prefixes[0] + key, JSON.stringify(change)));
  syncSoon();
  return change;
}

const unsavedAnswers = () => app.outbox.filter(({ ruling }) => !ruling);

const release = ({ key }) => withStorage((storage) => prefixes.forEach((prefix) => storage.removeItem(prefix + key)));

export function discardOrphans() {
  app.orphans.splice(0).forEach(release);
  changed();
}

/** Take over what an earlier tab or run left unsaved. */
async function adopt() {
  ({ prefixes } = await get("project"));
  withStorage((storage) => {
    const keys = Object.keys(storage).filter((key) => prefixes.some((prefix) => key.startsWith(prefix)));
    app.outbox = keys.sort().map((key) => ({ round: 0, ...JSON.parse(storage.getItem(key)) }));
  });
}

async function sync() {
  if (!prefixes) await adopt();
  const changes = app.outbox.slice(0, MAX_CHANGES);
  const rows = [...unsavedAnswers(), ...app.queue];
  const reply = await post(
    "sync",
    {
      tab,
      changes,
      held: Object.fromEntries(rows.map((row) => [row.id, row.status])),
      want: Math.max(app.want - app.queue.length, 0),
      need: Math.max(app.need - app.queue.length, 0),
    },
    { query: { since: app.version ?? "" }, signal: AbortSignal.timeout(TIMEOUT_MS) },
  );
  if (reply.saved) {
    app.outbox = app.outbox.filter((change) => !changes.includes(change));
    for (const change of changes) {
      const { key, id, label } = change;
      if (reply.orphans.includes(key)) {
        app.orphans.push(change);
        continue;
      }
      release(change);
      const what = label ? `The ${change.ruling ? "ruling" : "label"} “${label}” for ${id}` : `The change to ${id}`;
      change.isRefused = key in reply.refused;
      if (change.isRefused) app.notices.push(`${what} was not saved. ${reply.refused[key]}`);
    }
  }
  // A row that was undone while this request was away is still ours.
  const lost = new Set(reply.lost);
  app.outbox.forEach((change) => lost.delete(change.id));
  app.queue = app.queue.filter((item) => !lost.has(item.id));
  const known = new Set([...app.queue, ...app.outbox].map((row) => row.id));
  app.queue.push(...reply.items.filter((item) => !known.has(item.id)));
  const hints = new Map(Object.entries(reply.hints));
  app.queue.forEach((item) => (item.hint = hints.get(item.id) ?? item.hint));
  reply.answers.forEach((row) => app.saved.set(row.id, row));
  Object.assign(app, { state: reply.state, version: reply.version, problem: reply.problem });
  if (reply.state.finished) app.ending = "finished";
  return reply.saved;
}

let isUrgent = false;
let wake = () => {};
const awaiting = [];

export function syncSoon() {
  isUrgent = true;
  queueMicrotask(() => wake());
}

/** Wait for the reply to a request that starts after now. */
export const synced = () => new Promise((resolve) => (awaiting.push(resolve), syncSoon()));

/** Send one request at a time, so that answers arrive in order. */
export async function keepInSync() {
  while (!app.ending) {
    isUrgent = false;
    const served = awaiting.splice(0);
    const isSaving = await sync().catch((error) => {
      if (error.status === 403) app.ending ??= "restarted";
      app.problem = error.message;
      return false;
    });
    changed();
    served.forEach((resolve) => resolve());
    if (app.ending || (isSaving && (isUrgent || app.outbox.length))) continue;
    const isWaiting = isSaving && app.state.ownLeft && app.queue.length < app.need;
    await new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, isWaiting ? POLL_MS / 4 : POLL_MS);
    });
  }
  if (app.ending !== "finished") return;
  // The server waits a moment for each tab's last answers.
  if (app.outbox.length) await sync().catch(() => {});
  leave();
  changed();
}

function end() {
  app.ending = "finished";
  syncSoon();
  changed();
}

export async function finish() {
  await flush();
  await post("finish");
  otherTabs.postMessage("finished");
  end();
}

/** Wait until every answer so far is on disk, or throw. */
export async function flush() {
  while (app.outbox.length) {
    if (app.problem) throw new Error(`Some labels are not saved yet. ${app.problem}`);
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
}

const leave = () => post("leave", { tab }, { keepalive: true }).catch(() => {});

otherTabs.addEventListener("message", end);
addEventListener("pagehide", leave);
addEventListener("storage", ({ key, newValue }) => {
  if (!app.ending || newValue !== null) return;
  app.outbox = app.outbox.filter((change) => !key?.endsWith(change.key)); // the new run's tab has saved it
  changed();
});
