// Adding, describing, renaming, merging, moving and deleting classes or tags.

import { button, count, empty, fill, h, openDialog, redraw, wrappable } from "./dom.js";
import { editClasses } from "./history.js";
import { classes, isSameClass, KEYS, keysFor, noun } from "./labels.js";
import { app, notify } from "./server.js";

/** Return a form of one line, which shows the server's refusal in place. */
function lineForm(label, submit, send, limits = { required: true, maxlength: "200" }) {
  const input = h("input", { "aria-label": label, placeholder: label, autocomplete: "off", dir: "auto", ...limits });
  const error = h("p.error", { role: "alert" });
  let isSending = false;
  async function onsubmit(event) {
    event.preventDefault();
    if (isSending) return;
    isSending = true;
    const sent = input.value;
    try {
      await send(sent.trim());
      if (input.value.startsWith(sent)) input.value = input.value.slice(sent.length); // the next may have been begun
      fill(error);
    } catch (failure) {
      fill(error, failure.message);
    }
    isSending = false;
  }
  return [h("form", { onsubmit }, h("div.row", {}, input, submit), error), input];
}

function rename(old) {
  const [submit, effect] = [h("button.primary"), h("p.muted")];
  const others = app.state.classes.filter(({ name }) => name !== old.name);
  const target = (typed) => others.find(({ name }) => isSameClass(name, typed));
  const [form, input] = lineForm("New name", submit, async (name) => {
    const into = target(name);
    await editClasses("rename", () => ({ old: old.name, new: name }), () => (into ? `a merge into “${into.name}”` : `a rename to “${name}”`));
    dialog.close();
  });
  function explain() {
    const into = target(input.value.trim());
    fill(submit, into ? "Merge" : "Rename");
    fill(effect, into ? `${app.state.by ? "Everyone’s labels will join those" : `Its ${count(old.count, "label")} will join the ${into.count}`} of “${into.name}”. Undo separates them again, while this tab is open.` : "To merge it with another, give it that one’s name.");
  }
  input.addEventListener("input", explain);
  input.setAttribute("list", "other-classes");
  const dialog = openDialog(`Rename “${old.name}”`, form, effect, h("datalist", { id: "other-classes" }, others.map(({ name }) => h("option", { value: name }))));
  explain();
  input.focus();
}

function describe({ name, about }) {
  async function send(text) {
    await editClasses("describe", () => ({ name, text }), (now) => `the description of “${now(name)}”`);
    dialog.close();
  }
  const [form, input] = lineForm("Description", h("button.primary", {}, "Save"), send, { value: about });
  const dialog = openDialog(`Describe “${name}”`, form, h("p.muted", {}, "Say what belongs here, and what doesn’t. It shows beside the name as you label."));
  input.select();
}

export function classesScreen() {
  const add = (name) => editClasses("classes", () => ({ name }), (now) => `adding “${now(name)}”`);
  const [form] = lineForm(`Name of a new ${noun()}`, h("button.primary", {}, "Add"), add);
  const list = h("div");
  const edit = (...how) => editClasses(...how).catch((error) => notify(error.message));

  function move(name, step) {
    function order() {
      const names = classes().map((one) => one.name);
      const from = names.indexOf(name);
      names.splice(Math.max(from + step, 0), 0, ...names.splice(from, 1));
      return { names };
    }
    edit("order", order, (now) => `moving “${now(name)}”`);
  }

  function row(one, place, all) {
    const { name } = one;
    const isSought = name === app.state.find;
    const isFirst = place === 0 || all[place - 1].name === app.state.find;
    const isMany = all.length > KEYS.length;
    function action(text, label, onclick, isOff) {
      const control = button(".quiet", text, () => isOff || onclick());
      // Not disabled, which would lose the focus of a class that has just moved to the top.
      Object.entries({ "aria-label": label, title: label, "aria-disabled": Boolean(isOff) }).forEach((pair) => control.setAttribute(...pair));
      return control;
    }
    const remove = action("Delete", `Delete ${name}`, () => edit("delete", () => ({ name }), () => `deleting “${name}”`));
    remove.classList.toggle("absent", one.count > 0 || isSought);
    return h(
      "li",
      {},
      !isMany && h("kbd", {}, keysFor(all.map((other) => other.name))[place]),
      h("span.name", {}, wrappable(name), one.about && h("small", { dir: "auto" }, one.about)),
      h("span.muted", {}, count(one.count, "label"), app.state.by && " by you"),
      h(
        "span.edits",
        {},
        action("Describe", `Describe ${name}`, () => describe(one)),
        action("Rename or merge", `Rename or merge ${name}`, () => rename(one), isSought),
        remove,
        isMany && action("Top", `Move ${name} to the top`, () => move(name, -Infinity), isFirst),
        action("↑", `Move ${name} up`, () => move(name, -1), isFirst),
        action("↓", `Move ${name} down`, () => move(name, 1), isSought || place === all.length - 1),
      ),
    );
  }

  return {
    element: h("section.card.medium", {}, form, list),
    update() {
      const all = classes();
      const focused = list.contains(document.activeElement) && document.activeElement.title;
      const advice = h("p.muted", {}, `${all.length > KEYS.length ? "As you label, the likeliest come first, and the rest follow in this order. " : ""}To delete a ${noun()} that has labels, merge it or change them under Review.`);
      redraw(list, all, () => (all.length ? [h("ul.classes", {}, all.map(row)), advice] : empty(`There is no ${noun()} yet`, "Add some here, or type their names as you label.")));
      if (focused && !list.contains(document.activeElement)) [...list.querySelectorAll("button")].find(({ title }) => title === focused)?.focus();
    },
  };
}
