// The frame around the screens: navigation, the state of saving, and messages.

import { classesScreen } from "./classes.js";
import { button, count, download, empty, fill, h, number, openDialog, redraw } from "./dom.js";
import { labelScreen } from "./label.js";
import { predictionsScreen, reviewScreen } from "./lists.js";
import { progressScreen } from "./progress.js";
import { app, changed, discardStrays, flush, keepInSync, notify, onChange, post } from "./server.js";

const SCREENS = new Map([
  ["label", ["Label", labelScreen]],
  ["progress", ["Progress", progressScreen]],
  ["classes", ["Classes", classesScreen]],
  ["review", ["Review", reviewScreen]],
  ["predictions", ["Predictions", predictionsScreen]],
]);
const FAILURES = {
  features: "The model could not read the data.",
  refit: "The model could not learn from the latest labels.",
  query: "The model could not pick rows, so they come at random.",
  "stopping rule": "The stopping rule could not be checked.",
};
const part = (id) => document.getElementById(id);
const dismissed = new Set();
let screen = null;
let screenName = null;

function showScreen() {
  const { task } = app.state;
  if (task === "number") SCREENS.delete("classes");
  const name = SCREENS.has(location.hash.slice(1)) ? location.hash.slice(1) : "label";
  if (name === screenName) return;
  screenName = name;
  const link = ([key, [title]]) => h("a", { href: `#${key}`, "aria-current": key === name && "page" }, key === "classes" && task === "tags" ? "Tags" : title);
  fill(part("nav"), [...SCREENS].map(link));
  document.querySelector("dialog")?.close();
  screen = SCREENS.get(name)[1]();
  fill(part("main"), screen.element);
  fill(part("name"), app.state.name);
  document.title = `${app.state.name} · skbayes-al`;
  part("finish").hidden = false;
}

/** Give answers as a labels file. Its records rank them after the file that was last saved, and before any later. */
function downloadUnsaved(changes) {
  const cell = (text) => `"${text.replace(/^(?=\s*[=+@-]\s*\S)(?![+-][\d.e+-]*$)/, "'").replaceAll('"', '""')}"`;
  function line({ id, label, status, was, reason, checksum, round }, place) {
    const record = checksum ? `v1/${was ? "0.0" : `${round + 1}.${place + 1}`}/${reason || "picked"}/${checksum}/unsaved.${round + 1}.0-${round}` : "";
    return [id, [id, label, status, "", record].map(cell).join(",")];
  }
  download("unsaved-labels.csv", new Blob([["\ufeffid,label,status,by,record", ...new Map(changes.map(line)).values(), ""].join("\n")]));
}

function banner(kind, title, text, action) {
  return h(`div.banner.${kind}`, {}, h("p", {}, title && h("strong", {}, `${title} `), text), action);
}

function problemBanner() {
  const n = app.outbox.length;
  if (!n) return banner("bad", "Labels can’t be saved just now.", app.problem);
  const fate = app.isStored ? "This browser keeps what is unsaved, and tries again." : "Keep this tab open: it tries again.";
  return banner("bad", `${count(n, "answer")} not saved.`, `${app.problem} ${fate}`, button("", "Download unsaved", () => downloadUnsaved(app.outbox)));
}

function straysBanner() {
  const text = "This browser has answers from an earlier run, for rows that are no longer in the data.";
  const actions = [button("", "Download unsaved", () => downloadUnsaved(app.strays)), button(".quiet", "Discard", discardStrays)];
  return banner("bad", `${count(app.strays.length, "answer")} not saved.`, text, actions);
}

function showBanners() {
  const { errors = {}, warnings = [], news = [] } = app.state ?? {};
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
  redraw(part("banners"), [app.problem && [app.problem, app.outbox.length], app.strays.length, errors, shown], () => [
    app.problem && problemBanner(),
    app.strays.length > 0 && straysBanner(),
    Object.entries(errors).map(([task, cause]) => banner("warn", `${FAILURES[task]} You can go on labelling.`, cause, button("", "Try again", retry))),
    shown.map(([key, text]) => banner("warn", "", text, button(".quiet", "Dismiss", () => dismiss(key)))),
  ]);
}

function showSaving() {
  const n = app.outbox.length + app.strays.length;
  const [kind, text] = !n ? ["yes", "All saved"] : app.problem || !app.outbox.length ? ["no", `${number(n)} not saved`] : ["soon", "Saving…"];
  Object.assign(part("saved"), { className: kind, textContent: text, title: app.state.file });
  const { rows, pending, images } = app.state;
  part("reading").hidden = !pending;
  Object.assign(part("reading-bar"), { max: rows, value: rows - pending });
  const read = `The model has read ${number(rows - pending)} of ${count(rows, images ? "image" : "row")}`;
  part("reading").firstElementChild.textContent = pending < rows ? read : "The model is loading. You can label meanwhile.";
}

function finish() {
  async function stop() {
    try {
      await flush();
      await post("finish");
      app.isFinished = true;
      ["nav", "banners", "saved", "finish", "reading"].forEach((id) => (part(id).hidden = true));
      fill(part("main"), h("section.card.narrow", {}, empty("Finished", `Your labels are in ${app.state.file}. You can close this tab.`)));
    } catch (error) {
      notify(error.message);
    }
    dialog.close();
  }
  const confirm = button(".primary", "Finish", stop);
  const text = `This stops the page, in every tab. Start it again to go on from ${app.state.file}.`;
  const dialog = openDialog("Finish labelling?", h("p", {}, text), h("div.row.end", {}, confirm));
  confirm.focus();
}

onChange(() => {
  if (app.isFinished) return;
  showBanners();
  if (!app.state) return;
  showSaving();
  showScreen();
  screen.update();
});
addEventListener("hashchange", changed);
addEventListener("keydown", (event) => {
  if (app.isFinished || event.isComposing || document.querySelector("dialog") || event.target.closest("dialog")) return;
  if (screen?.onKey?.(event)) event.preventDefault();
});
part("finish").addEventListener("click", finish);
keepInSync();
