// Messages that stay: what is not saved, what the model could not do, and warnings.

import { button, count, download, h, redraw } from "./dom.js";
import { app, changed, discardOrphans, notify, post } from "./server.js";

const FAILURES = {
  features: "The model could not read the data.",
  refit: "The model could not learn from the latest labels.",
  query: "The model could not pick rows, so they come at random.",
  colleagues: "Your colleagues’ files could not be checked.",
  team: "The team’s progress could not be checked.",
  "stopping rule": "The stopping rule could not be checked.",
};
const dismissed = new Set();

/** Give answers as a labels file. Its records rank them after the file that was last saved, and before any later. */
export function downloadUnsaved(changes) {
  const cell = (text) => `"${text.replace(/^(?=\s*[=+@-]\s*\S)(?![+-][\d.e+-]*$)/, "'").replaceAll('"', '""')}"`;
  function line({ id, label, status, was, reason, checksum, round, ruling }, place) {
    const text = (record) => [id, label, status, app.state?.by ?? "", record].map(cell).join(",");
    if (ruling) return [`ruling/${id}`, (label || status) && text(`v2/0.0/${reason || "picked"}/${checksum}/ruled.${round + 1}.0-0`)];
    const record = checksum ? `v1/${was ? "0.0" : `${round + 1}.${place + 1}`}/${reason || "picked"}/${checksum}/unsaved.${round + 1}.0-${round}` : "";
    return [`answer/${id}`, text(record)];
  }
  const lines = [...new Map(changes.map(line)).values()].filter(Boolean);
  download("unsaved-labels.csv", new Blob([["\ufeffid,label,status,by,record", ...lines, ""].join("\n")]));
}

function banner(kind, title, text, action) {
  return h(`div.banner.${kind}`, {}, h("p", {}, title && h("strong", {}, `${title} `), text), action);
}

function problemBanner() {
  const n = app.outbox.length;
  if (!n) return banner("bad", "Labels can’t be saved just now.", app.problem);
  const fate = app.isStored ? "This browser stores the unsaved answers, and keeps trying." : "Keep this tab open: it keeps trying.";
  return banner("bad", `${count(n, "answer")} not saved.`, `${app.problem} ${fate}`, button("", "Download unsaved", () => downloadUnsaved(app.outbox)));
}

function orphansBanner() {
  const text = "This browser has answers from an earlier run, for rows that are no longer in the data.";
  const actions = [button("", "Download unsaved", () => downloadUnsaved(app.orphans)), button(".quiet", "Discard", discardOrphans)];
  return banner("bad", `${count(app.orphans.length, "answer")} not saved.`, text, actions);
}

export function showBanners(element) {
  const { errors = {}, warnings = [], news = [], team } = app.state ?? {};
  const messages = [...app.notices, ...warnings].map((text) => [text, text]);
  // Each text shows once, and shows again if it happens after being dismissed.
  new Set(news).forEach((text) => messages.push([`${news.lastIndexOf(text)}`, text]));
  const shown = messages.filter(([key]) => !dismissed.has(key));
  function dismiss(key) {
    if (!app.notices.includes(key)) dismissed.add(key);
    app.notices = app.notices.filter((text) => text !== key);
    changed();
  }
  const retry = () => post("retry").catch((error) => notify(error.message));
  redraw(element, [app.problem && [app.problem, app.outbox.length], app.orphans.length, errors, team?.unread, shown], () => [
    app.problem && problemBanner(),
    app.orphans.length > 0 && orphansBanner(),
    Object.entries(errors).map(([task, cause]) => banner("warn", `${FAILURES[task]} You can go on labelling.`, cause, button("", "Try again", retry))),
    team?.unread.map(([file, cause]) => banner("warn", `${file} can’t be read just now.`, `You can go on labelling, and it is read again when it changes. ${cause}`)),
    shown.map(([key, text]) => banner("warn", "", text, button(".quiet", "Dismiss", () => dismiss(key)))),
  ]);
}
