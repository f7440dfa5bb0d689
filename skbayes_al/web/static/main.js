// The frame around the screens: navigation, the state of saving, undo and the end.

import { downloadUnsaved, showBanners } from "./banners.js";
import { classesScreen } from "./classes.js";
import { disputesScreen } from "./disputes.js";
import { button, count, empty, fill, h, number, openDialog, redraw } from "./dom.js";
import { asked, dropKey, isShortcut } from "./gestures.js";
import { showHelp, showKeys, UNDO_KEY } from "./help.js";
import { describe, lastStep, nDrafts, undo } from "./history.js";
import { labelScreen } from "./label.js";
import { predictionsScreen, reviewScreen } from "./lists.js";
import { progressScreen } from "./progress.js";
import { app, changed, finish, keepInSync, notify, onChange } from "./server.js";

const SCREENS = new Map([
  ["label", ["Label", labelScreen]],
  ["progress", ["Progress", progressScreen]],
  ["classes", ["Classes", classesScreen]],
  ["review", ["Review", reviewScreen]],
  ["disputes", ["Disputes", disputesScreen]],
  ["predictions", ["Predictions", predictionsScreen]],
]);
const part = (id) => document.getElementById(id);
const status = h("p.muted", { id: "status", role: "status" });
const undoLast = () => undo((step) => screen.undone?.(step));
const undoButton = button("", "Undo", undoLast, UNDO_KEY);
const closeDialogs = () => document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
let screen = null;
let screenName = null;

function showScreen() {
  const { task, team, by } = app.state;
  if (task === "number") SCREENS.delete("classes");
  const offered = [...SCREENS].filter(([key]) => key !== "disputes" || team || screenName === key);
  const name = offered.find(([key]) => key === location.hash.slice(1))?.[0] ?? "label";
  const link = ([key, [title]]) => h("a", { href: `#${key}`, "aria-current": key === name && "page" }, key === "classes" && task === "tags" ? "Tags" : title);
  redraw(part("nav"), [name, offered.length], () => offered.map(link));
  if (name === screenName) return;
  if (screen) asked();
  screenName = name;
  closeDialogs();
  app.message = null;
  fill(part("last"), status, undoButton);
  screen = SCREENS.get(name)[1]({ status, undo: undoLast });
  fill(part("main"), screen.element);
  fill(part("name"), app.state.name);
  document.title = [by, app.state.name, "skbayes-al"].filter(Boolean).join(" · ");
  Object.assign(fill(part("by"), h("span", {}, "Labelling as "), h("bdi", {}, by)), { hidden: !by, title: `Labelling as ${by}` });
  part("finish").hidden = part("help").hidden = false;
}

function showSaving() {
  const n = app.outbox.length + app.orphans.length;
  const [kind, text] = !n ? ["yes", "All saved"] : app.problem || !app.outbox.length ? ["no", `${number(n)} not saved`] : ["soon", "Saving…"];
  Object.assign(part("saved"), { className: kind, textContent: text, title: app.state.file });
  const { rows, pending, images } = app.state;
  part("reading").hidden = !pending;
  Object.assign(part("reading-bar"), { max: rows, value: rows - pending });
  const read = `The model has read ${number(rows - pending)} of ${count(rows, images ? "image" : "row")}`;
  part("reading").firstElementChild.textContent = pending < rows ? read : "The model is loading. You can label meanwhile.";
}

function showStatus() {
  const step = lastStep();
  const text = app.message?.() ?? (step ? `Last: ${describe(step)}` : "");
  redraw(status, text, () => text);
  undoButton.disabled = !step;
  part("last").hidden = !text || Boolean(screen.hasStatus?.());
  if (!part("last").hidden && !part("last").contains(status)) part("last").prepend(status);
}

function showEnding() {
  closeDialogs();
  ["nav", "banners", "last", "by", "saved", "help", "finish", "reading"].forEach((id) => (part(id).hidden = true));
  const n = app.outbox.length;
  const isFinished = app.ending === "finished";
  redraw(part("main"), n, () => {
    const kept = app.isStored ? `This browser keeps them, and saves them when you ${isFinished ? "start the page again" : "open the new address"}.` : "Download them, and add that file to --labels.";
    const text = isFinished ? `Your labels are in ${app.state.file}. You can close this tab.` : "skbayes-al has been started again, so this tab takes no more answers. Open the new address that it printed.";
    const unsaved = n ? [h("span.error", {}, `${count(n, "answer")} not saved. ${kept}`), button("", "Download unsaved", () => downloadUnsaved(app.outbox))] : [];
    return h("section.card.narrow", {}, empty(isFinished ? "Finished" : "This tab is out of date", text, ...unsaved));
  });
}

function askToFinish() {
  const confirm = button(".primary", "Finish", () => finish().catch((error) => (notify(error.message), dialog.close())));
  const text = `This stops the page, in every tab. Start it again to go on from ${app.state.file}.`;
  const unfinished = nDrafts() > 0 && h("p.error", {}, `What you typed or ticked for ${count(nDrafts(), "row")} is not saved. To keep it, close this and save it under Label.`);
  const dialog = openDialog("Finish labelling?", h("p", {}, text), unfinished, h("div.row.end", {}, confirm));
  confirm.focus();
  asked();
}

function onKey(event) {
  if (!screen) return dropKey(event);
  const chooser = screen.chooser?.();
  if (!isShortcut(event)) return showHelp(event, chooser) || screen.onKey?.(event);
  // With another alphabet, the shortcut goes by the key's place.
  const isZ = /^[a-z]$/i.test(event.key) ? event.key.toLowerCase() === "z" : event.code === "KeyZ";
  const isTyping = chooser ? chooser.isTyping() : event.target.matches("input") && event.target.value !== "";
  return isZ && !event.shiftKey && !isTyping && (event.repeat || undoLast(), true);
}

onChange(() => {
  if (app.ending) return showEnding();
  showBanners(part("banners"));
  if (!app.state) return;
  showSaving();
  showScreen();
  screen.update();
  showStatus();
});
addEventListener("beforeunload", (event) => (app.outbox.length || (!app.ending && nDrafts())) && event.preventDefault());
addEventListener("hashchange", changed);
addEventListener("keydown", (event) => {
  if (app.ending || document.querySelector("dialog[open]") || event.target.closest("dialog")) return;
  if (onKey(event)) event.preventDefault();
});
// A clicked button would get the focus back from its dialog, and with it the next Enter.
["help", "finish"].forEach((id) => part(id).addEventListener("mousedown", (event) => event.preventDefault()));
part("help").addEventListener("click", showKeys);
part("finish").addEventListener("click", askToFinish);
keepInSync();
