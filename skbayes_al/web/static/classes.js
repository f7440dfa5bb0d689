// Adding, renaming and merging classes or tags.

import { button, compare, count, empty, fill, h, openDialog, redraw, wrappable } from "./dom.js";
import { isSameClass } from "./item.js";
import { forgetHistory } from "./label.js";
import { app, changed, flush, post } from "./server.js";

/** Return a form of one name, which shows the server's refusal in place. */
function nameForm(label, submit, send) {
  const input = h("input", { "aria-label": label, placeholder: label, required: true, maxlength: "200", autocomplete: "off" });
  const error = h("p.error", { role: "alert" });
  async function onsubmit(event) {
    event.preventDefault();
    try {
      await flush();
      app.state = await send(input.value.trim());
      input.value = "";
      fill(error);
      changed();
    } catch (failure) {
      fill(error, failure.message);
    }
  }
  return [h("form", { onsubmit }, h("div.row", {}, input, submit), error), input];
}

function rename(old) {
  const submit = h("button.primary");
  const effect = h("p.muted");
  const [form, input] = nameForm("New name", submit, async (name) => {
    const state = await post("rename", { old: old.name, new: name });
    forgetHistory();
    dialog.close();
    return state;
  });
  const others = app.state.classes.filter(({ name }) => name !== old.name);
  function explain() {
    const into = others.find(({ name }) => isSameClass(name, input.value.trim()));
    fill(submit, into ? "Merge" : "Rename");
    fill(effect, into ? `Its ${count(old.count, "label")} will join the ${into.count} of “${into.name}”. A merge can’t be undone.` : "To merge it with another, give it that one’s name.");
  }
  input.addEventListener("input", explain);
  input.setAttribute("list", "other-classes");
  const dialog = openDialog(`Rename “${old.name}”`, form, effect, h("datalist", { id: "other-classes" }, others.map(({ name }) => h("option", { value: name }))));
  explain();
  input.focus();
}

export function classesScreen() {
  const noun = app.state.task === "tags" ? "tag" : "class";
  const [form] = nameForm(`Name of a new ${noun}`, h("button.primary", {}, "Add"), (name) => post("classes", { name }));
  const list = h("div");
  function row(one) {
    const change = button(".quiet", "Rename or merge", () => rename(one));
    change.setAttribute("aria-label", `Rename or merge ${one.name}`);
    return h("li", {}, h("span.name", {}, wrappable(one.name), one.about && h("small", {}, one.about)), h("span.muted", {}, count(one.count, "label")), change);
  }
  return {
    element: h("section.card.narrow", {}, form, list),
    update() {
      const classes = app.state.classes.toSorted((a, b) => compare(a.name, b.name));
      redraw(list, classes, () => (classes.length ? h("ul.classes", {}, classes.map(row)) : empty(`There is no ${noun} yet`, "Add some here, or type their names as you label.")));
    },
  };
}
