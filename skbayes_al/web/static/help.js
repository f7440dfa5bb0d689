// Help while labelling: the keys, and what each class has meant so far.

import { count, empty, fill, h, isMac, openDialog, select } from "./dom.js";
import { summary } from "./item.js";
import { classes, isTags, noun } from "./labels.js";
import { app, flush, get } from "./server.js";

export const UNDO_KEY = isMac ? "⌘Z" : "Ctrl+Z";

export function showKeys() {
  const hasNames = app.state.task !== "number";
  const groups = {
    Labelling: [
      hasNames && [["1", "…", "9", "0"], isTags() ? "Tick that tag" : "Choose that class"],
      hasNames && [["a", "…", "z"], `Search, or name a new ${noun()}`],
      hasNames && [["/"], "Search for a name that starts with a digit"],
      hasNames && [["↑", "↓"], "Move the outline"],
      isTags() && [["Space"], "Tick the outlined tag"],
      [["Enter"], isTags() ? "Tick the tag that you typed or moved to, or else save" : hasNames ? "Choose the outlined class" : "Save the number"],
      [["Esc"], "Clear what you typed"],
      [["→"], "Skip the row"],
      [["←"], "Undo"],
      [["Page Up", "Page Down"], "Scroll a long row"],
    ],
    "In the grid": app.state.images && [
      [["←", "→"], "Move between images"],
      [isMac ? ["⌫"] : ["Del", "Backspace"], "Skip the image"],
      [["Shift+Enter"], "Accept the guesses, and go on"],
    ],
    "Under Disputes": app.state.team && [
      [["Shift+Tab", "Enter"], "Go to one of the answers, and choose it. The keys for labelling give a ruling too."],
      [["→"], "Go to the next dispute, and leave this one open"],
    ],
    Anywhere: [
      [[UNDO_KEY], "Undo an answer, or a change to the classes"],
      hasNames && [["=", "F2"], `See a ${noun()}’s description and examples`],
      [["?"], "See this list"],
    ],
  };
  const line = ([keys, text]) => [h("dt", {}, keys.map((key) => (key === "…" ? key : h("kbd", {}, key)))), h("dd", {}, text)];
  const group = ([title, lines]) => lines && h("section", {}, h("h3", {}, title), h("dl.keys", {}, lines.filter(Boolean).map(line)));
  openDialog("Keys", Object.entries(groups).map(group));
}

/** Show a class's description and a few of its rows. The arrows go to other classes. */
export function showExamples(name) {
  const all = classes();
  const [about, body] = [h("p.about"), h("div.stack.examples")];
  const choice = select(isTags() ? "Tag" : "Class", all.map((one) => [one.name, one.name]), load);

  async function load() {
    const wanted = choice.value;
    fill(about, all[choice.selectedIndex].about || h("span.muted", {}, `It has no description. Give it one under ${isTags() ? "Tags" : "Classes"}.`));
    fill(body);
    try {
      await flush();
      const { total, items } = await get("examples", { class: wanted });
      if (choice.value !== wanted) return;
      const example = (row) => h("div.example", { title: row.id }, row.cells?.length === 0 ? row.id : summary(row));
      const heading = total > items.length ? `${items.length} of its ${count(total, "label")}, from the first to the latest` : count(total, "label");
      fill(body, total ? [h("p.muted", {}, heading), h(app.state.images ? "div.tiles.many" : "div.entries", {}, items.map(example))] : empty("No row has it yet"));
    } catch (error) {
      fill(body, empty("Nothing to show", error.message));
    }
  }

  function onKey(event) {
    const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
    if (event.key === "=" || event.key === "F2") event.repeat || dialog.close();
    else if (step && all[choice.selectedIndex + step]) (choice.selectedIndex += step), load();
    else if (!step) return;
    event.preventDefault();
  }

  const dialog = openDialog("Examples", all.length ? [choice, about, body] : empty(`There is no ${noun()} yet`));
  dialog.classList.add("medium");
  dialog.addEventListener("keydown", onKey);
  if (!all.length) return;
  choice.selectedIndex = Math.max(all.findIndex((one) => one.name === name), 0);
  choice.focus();
  load();
}

/** Open the help that a key asks for, unless that key is being typed. Tell whether it did. */
export function showHelp(event, chooser) {
  const isTyping = chooser ? chooser.isTyping() : event.target.matches("input");
  const wantsExamples = app.state.task !== "number" && (event.key === "F2" || (event.key === "=" && !isTyping));
  if (!wantsExamples && (event.key !== "?" || isTyping)) return false;
  if (!event.repeat) wantsExamples ? showExamples(chooser?.outlined()) : showKeys();
  return true;
}
