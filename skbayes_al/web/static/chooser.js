// Giving one row its label: a class, some tags or a number.

import { button, compare, count, fill, h, meter, percent, wrappable } from "./dom.js";
import { classes, isSameClass, splitLabel } from "./item.js";
import { app } from "./server.js";

const KEYS = [..."1234567890"];
const FIRST_DRAWN = 17; // enough to overflow the list; drawing 77 would delay each row
let nChoosers = 0;

/**
 * Return {element, show({hint, label}), refresh(), isTyping(), onKey(event)}.
 * `onKey` tells whether it used the key.
 */
export const makeChooser = (choose) => (app.state.task === "number" ? numberChooser : nameChooser)(choose);

const isCharacter = (event) => event.key.length === 1 && event.key !== " ";
const isOnControl = (event) => event.target.matches("button, a, select, summary");
const fold = (text) => text.toLowerCase().replace(/[\s_-]+/g, " ").trim();

function numberChooser(choose) {
  const input = h("input.amount", { "aria-label": "Number", placeholder: "Type a number", inputmode: "decimal", autocomplete: "off" });
  const note = h("p.muted", { "aria-live": "polite" });

  function confirm() {
    // "1,234" has two readings, so only other commas pass for a decimal point.
    const text = input.value.trim().replace(/,(?!\d{3}$)/, ".");
    if (/^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text) && Number.isFinite(Number(text))) choose(text);
    else fill(note, h("span.error", {}, "Write one number, like 1234.5."));
  }

  return {
    element: h("div.chooser", {}, input, note, button(".primary", "Save", confirm, "Enter")),
    show({ hint, label = "" }) {
      input.value = label;
      fill(note, hint && `The model’s estimate is ${hint.guess}.`);
    },
    refresh() {},
    isTyping: () => input.value !== "",
    onKey(event) {
      if (isCharacter(event) && event.target !== input) {
        input.focus();
        input.select();
      }
      if (event.key !== "Enter" || isOnControl(event)) return false;
      if (!event.repeat) confirm();
      return true;
    },
  };
}

function nameChooser(choose) {
  const isTags = app.state.task === "tags";
  const noun = isTags ? "tag" : "class";
  const id = `options-${nChoosers++}`;
  const input = h("input", {
    role: "combobox",
    "aria-label": `Search or add a ${noun}`,
    "aria-controls": id,
    "aria-expanded": "true",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    maxlength: "200",
    oninput: () => list(0),
    onpointerdown: () => (isSearching = true),
    onblur: () => (isSearching = false),
  });
  const box = h("div.options", { id, role: "listbox", tabindex: "-1", "aria-label": noun, "aria-multiselectable": String(isTags), onscroll: () => box.scrollTop && drawUpTo(Infinity) });
  const done = isTags && h("button.primary", { type: "button", onclick: confirm });
  let chances = new Map();
  let chosen = new Set();
  let leaders = []; // the label so far, and the model’s
  let options = [];
  let active = -1;
  let known = "";
  let isSearching = false; // so that digits are typed, not taken as keys

  /** A few classes keep their keys, which fingers learn. Of many, the likeliest lead. */
  function ordered() {
    const all = classes();
    known = all.map(({ name }) => name).join("\n");
    for (const name of chosen) if (!all.some((one) => one.name === name)) all.push({ name });
    if (all.length > KEYS.length) {
      const chance = ({ name }) => (leaders.includes(name) ? 2 : 0) + (chances.get(name) ?? -1);
      all.sort((a, b) => chance(b) - chance(a) || compare(a.name, b.name));
    }
    const areDigits = all.every(({ name }) => KEYS.includes(name));
    return all.map((one, place) => ({ ...one, key: areDigits ? one.name : KEYS[place] }));
  }

  function list(place) {
    const typed = input.value.trim();
    const isScrolled = place > 0 && box.scrollTop > 0; // a tag was ticked far down
    const all = ordered();
    options = all;
    if (typed) {
      const words = fold(typed).split(" ");
      const likeness = ({ name }) => (name === typed) + (fold(name) === fold(typed));
      options = all.filter(({ name, about }) => words.every((word) => fold(`${name} ${about ?? ""}`).includes(word)));
      options.sort((a, b) => likeness(b) - likeness(a));
    }
    if (typed && !all.some(({ name }) => isSameClass(name, typed))) options.push({ name: typed, isNew: true });
    input.placeholder = all.length > KEYS.length ? `Type to search ${all.length} ${isTags ? "tags" : "classes"}` : `Type to add a ${noun}`;
    fill(box, !options.length && h("p.muted", {}, `There is no ${noun} yet. Type a name for this row’s ${noun}, and press Enter. From then on it has a key.`));
    drawUpTo(isScrolled ? Infinity : FIRST_DRAWN);
    if (done) fill(done, chosen.size ? `Save ${count(chosen.size, "tag")}` : "No tags apply", h("kbd", {}, "Enter"));
    highlight(place);
  }

  function drawUpTo(end) {
    const start = box.children.length;
    box.append(...options.slice(start, end).map((option, at) => drawOption(option, start + at, !input.value.trim())));
  }

  function drawOption(option, place, hasKey) {
    const chance = chances.get(option.name);
    return h(
      "div.option",
      {
        id: `${id}-${place}`,
        role: "option",
        "aria-selected": String(chosen.has(option.name)),
        title: option.about,
        onmousedown: (event) => event.preventDefault(),
        onclick: () => pick(option),
      },
      h("kbd", { class: hasKey && option.key ? null : "blank" }, hasKey && option.key),
      h("span.name", {}, option.isNew ? `Add the ${noun} “${option.name}”` : wrappable(option.name), option.about && h("small", {}, option.about)),
      chance >= 0.005 && h("span.chance", {}, meter(chance), h("span", {}, percent(chance))),
    );
  }

  function highlight(place) {
    box.querySelector(".active")?.classList.remove("active");
    active = place < options.length ? place : -1;
    drawUpTo(active + 1);
    box.children[active]?.classList.add("active");
    if (active < 0) input.removeAttribute("aria-activedescendant");
    else input.setAttribute("aria-activedescendant", `${id}-${active}`);
  }

  function pick({ name }) {
    const place = input.value ? -1 : options.findIndex((option) => option.name === name);
    input.value = "";
    isSearching = false;
    if (!isTags) return choose(name);
    if (!chosen.delete(name)) splitLabel(name).forEach((tag) => tag.trim() && chosen.add(tag.trim()));
    list(place);
  }

  function confirm() {
    choose([...chosen].sort().join(";") || ";");
  }

  function onKey(event) {
    const { key } = event;
    const isTyping = input.value !== "" || isSearching;
    const shortcut = !isTyping && options.find((option) => option.key === key);
    const once = (action) => (event.repeat || action(), true); // a held key labels one row
    if (shortcut) return once(() => pick(shortcut));
    if (key === "ArrowDown" || key === "ArrowUp") {
      highlight(Math.min(Math.max(active + (key === "ArrowDown" ? 1 : -1), 0), options.length - 1));
      box.children[active]?.scrollIntoView({ block: "nearest" });
      input.focus({ preventScroll: true });
      return true;
    }
    if (key === "Escape" && isTyping) {
      input.value = "";
      isSearching = false;
      list(-1);
      return true;
    }
    if (key === "Enter" && !isOnControl(event)) {
      return once(() => (isTags && !input.value.trim() ? confirm() : active >= 0 && pick(options[active])));
    }
    if (key === " " && isTags && !isTyping && active >= 0 && !isOnControl(event)) return once(() => pick(options[active]));
    if (!isCharacter(event)) return false;
    input.focus({ preventScroll: true });
    if (key !== "/" || isTyping) return false;
    return (isSearching = true);
  }

  return {
    element: h("div.chooser", {}, input, box, done),
    show({ hint, label = "" }) {
      chances = new Map(hint?.chances);
      chosen = new Set(splitLabel(label));
      leaders = [...chosen, ...splitLabel(hint?.guess)];
      box.scrollTop = 0; // before the changes, after which it would force a layout
      input.value = "";
      list(-1);
      if (!isTags) highlight(options.findIndex(({ name }) => name === (label || hint?.guess)));
    },
    refresh() {
      const name = options[active]?.name;
      if (known === classes().map((one) => one.name).join("\n")) return;
      list(-1);
      highlight(options.findIndex((option) => option.name === name));
    },
    isTyping: () => input.value !== "",
    onKey,
  };
}
