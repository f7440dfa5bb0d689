// Talking to the server. An answer waits in the browser's storage until it is on disk.

const POLL_MS = 1000;
const TIMEOUT_MS = 20_000;
const MAX_CHANGES = 200;
const token = new URLSearchParams(location.search).get("token") ?? "";
const tab = crypto.randomUUID();

export const app = {
  state: null, // as the server last gave it
  queue: [], // this tab's rows to label, the one on screen first
  outbox: [], // answers that are not on disk yet, oldest first
  strays: [], // answers that an earlier run kept, for rows that the data no longer has
  notices: [], // messages that stay until dismissed
  problem: null, // why nothing can be saved now
  isStored: true, // whether the outbox would outlast this tab
  isFinished: false,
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
  if (!response.ok) throw new Error(await response.text());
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

export async function post(name, body = {}, options = {}) {
  const headers = { "Content-Type": "application/json" };
  return (await request(`api/${name}`, {}, { method: "POST", headers, body: JSON.stringify(body), ...options })).json();
}

export function notify(text) {
  if (!app.notices.includes(text)) app.notices.push(text);
  changed();
}

let prefixes = null; // of this project's keys in the storage, today's format first
let nSent = 0;

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    app.isStored = false; // it is full, or turned off
  }
}

/** Queue an answer for a row that this tab saw with the label `was`. */
export function answer({ id, reason, checksum }, label, status, was = "") {
  const key = `${Date.now()}-${String(nSent++).padStart(7, "0")}-${tab}`;
  const change = { key, id, label, status, was, reason, checksum, round: app.state.round };
  app.outbox.push(change);
  withStorage((storage) => storage.setItem(prefixes[0] + key, JSON.stringify(change)));
  syncSoon();
}

const release = ({ key }) => withStorage((storage) => prefixes.forEach((prefix) => storage.removeItem(prefix + key)));

export function discardStrays() {
  app.strays.splice(0).forEach(release);
  changed();
}

/** Take over what an earlier tab or run left unsaved. */
async function adopt() {
  ({ prefixes } = await get("project"));
  withStorage((storage) => {
    const keys = Object.keys(storage).filter((key) => prefixes.some((prefix) => key.startsWith(prefix)));
    app.outbox = keys.sort().map((key) => JSON.parse(storage.getItem(key)));
  });
}

async function sync() {
  if (!prefixes) await adopt();
  const changes = app.outbox.slice(0, MAX_CHANGES);
  const rows = [...app.outbox, ...app.queue];
  const reply = await post(
    "sync",
    {
      tab,
      changes: changes.map(({ round, ...change }) => change),
      held: Object.fromEntries(rows.map((row) => [row.id, row.status])),
      want: Math.max(app.want - app.queue.length, 0),
      need: Math.max(app.need - app.queue.length, 0),
    },
    { signal: AbortSignal.timeout(TIMEOUT_MS) },
  );
  if (reply.saved) {
    app.outbox.splice(0, changes.length);
    for (const change of changes) {
      const { key, id, label } = change;
      if (reply.strays.includes(key)) {
        app.strays.push(change);
        continue;
      }
      release(change);
      const what = label ? `The label “${label}” for ${id}` : `The change to ${id}`;
      if (reply.refused[key]) app.notices.push(`${what} was not saved. ${reply.refused[key]}`);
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
  app.state = reply.state;
  app.problem = reply.problem;
  return reply.saved;
}

let isUrgent = false;
let wake = () => {};

export function syncSoon() {
  isUrgent = true;
  queueMicrotask(() => wake());
}

/** Send one request at a time, so that answers arrive in order. */
export async function keepInSync() {
  while (!app.isFinished) {
    isUrgent = false;
    const isSaving = await sync().catch((error) => {
      app.problem = error.message;
      return false;
    });
    changed();
    if (isSaving && (isUrgent || app.outbox.length)) continue;
    const isWaiting = isSaving && app.state.left && app.queue.length < app.need;
    await new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, isWaiting ? POLL_MS / 4 : POLL_MS);
    });
  }
}

/** Wait until every answer so far is on disk, or throw. */
export async function flush() {
  while (app.outbox.length) {
    if (app.problem) throw new Error(`Some labels are not saved yet. ${app.problem}`);
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
}

addEventListener("beforeunload", (event) => app.outbox.length && event.preventDefault());
addEventListener("pagehide", () => post("leave", { tab }, { keepalive: true }).catch(() => {}));
