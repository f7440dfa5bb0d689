// Giving one row its class or its tags.

import { count, fill, h, meter, percent, wrappable } from "./dom.js";
import { isCharacter, isOnControl, surprised, toggled } from "./gestures.js";
import { classes, guessOf, isTags, joinTags, KEYS, keysFor, noun, splitLabel, currentName } from "./labels.js";
import { numberChooser } from "./number.js";
import { search } from "./search.js";
import { app, say } from "./server.js";

const FIRST_DRAWN = 17; // enough to overflow the list; drawing 77 would delay each row
const STRAY_MS = 1200;
const GAP = { isGap: true };
let nChoosers = 0;

/**
 * Return {element, show(hint, start), refresh(), focus(), outlined(), hasText(), isTyping(), onKey(event)}.
 * `start` is {label, text, round, isSaved}. `onDraft` gets one like it, with the `value` that it comes to, or null.
 * `onMiss` hears of a digit that is no key. `onKey` tells whether it used the key.
 */
export function makeChooser(choose, onDraft = () => {}, onMiss = () => {}) {
  const make = app.state.task === "number" ? numberChooser : nameChooser;
  const chooser = make(choose, (draft) => onDraft(draft && { ...draft, round: app.state.round }), onMiss);
  return {
    outlined: () => undefined,
    ...chooser,
    show(hint, { label = "", text, base = label, isSaved, round = Infinity } = {}) {
      const chances = new Map(hint?.chances?.toReversed().map(([name, chance]) => [currentName(name, hint.round), chance]));
      chooser.show({ guess: guessOf(hint), chances, label: currentName(label, round), text, isSaved, base: currentName(base, round) });
    },
    /** An input method works only in a box that has the focus. A phone's keyboard would hide the row. */
    focus() {
      if (top !== self && !document.hasFocus()) return; // code being typed in a notebook is not a label
      if (matchMedia("(pointer: coarse)").matches || document.activeElement.closest(".actions")) return;
      chooser.input.focus({ preventScroll: true });
    },
  };
}

/** Lay out the classes for one row. Each then keeps its place and its key, whatever happens to the others. */
function makeLayout(ticked, leaders, chances) {
  const named = (more) => new Map([...[...more].map((name) => [name, { name }]), ...classes().map((one) => [one.name, one])]);
  const names = [...new Set([...classes().map(({ name }) => name), ...ticked])];
  // A few classes keep their keys, which people memorise. With many, the likeliest come first.
  if (names.length > KEYS.length) {
    const chance = (name) => (leaders.includes(name) ? 2 : 0) + (chances.get(name) ?? -1);
    names.sort((a, b) => chance(b) - chance(a));
  }
  const places = names.map((name) => ({ name, round: app.state.round }));
  let keys = keysFor(names);

  return function current(ticked) {
    const known = named(ticked);
    const now = places.map(({ name, round }) => currentName(name, round));
    const owners = new Map();
    // After a merge, the place goes to the class that kept its name.
    now.forEach((name, at) => (!owners.has(name) || name === places[at].name) && owners.set(name, at));
    for (const name of known.keys()) {
      if (owners.has(name)) continue;
      owners.set(name, now.push(name) - 1);
      places.push({ name, round: app.state.round });
    }
    if (now.length > keys.length) keys = keysFor(now, keys);
    return now.map((name, at) => (known.has(name) && owners.get(name) === at ? { ...known.get(name), count: 0, key: keys[at], chance: chances.get(places[at].name) } : GAP));
  };
}

function nameChooser(choose, onDraft, onMiss) {
  const id = `options-${nChoosers++}`;
  const input = h("input", {
    role: "combobox",
    "aria-label": `Search or add a ${noun()}`,
    "aria-controls": id,
    "aria-expanded": "true",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    maxlength: "200",
    oninput: onTyped,
    oncompositionend: onComposed,
    onpointerdown: () => (isSearching = true),
    onblur: () => (isSearching = false),
  });
  const box = h("div.options", { id, role: "listbox", tabindex: "-1", "aria-label": noun(), "aria-multiselectable": String(isTags()), onscroll: () => box.scrollTop && drawUpTo(Infinity) });
  const done = isTags() && h("button.primary", { type: "button", onclick: confirm });
  let layout = () => [];
  let [all, options, active] = [[], [], -1];
  let [ticked, round] = [new Set(), 0];
  let first = -1; // the place of the outline when the row came
  let base = ""; // the label before any draft
  let isAimed = false; // whether the arrows put the outline where it is
  let isSearching = false; // so that digits are typed, not taken as keys
  let strayTimer;

  const present = () => all.filter((one) => !one.isGap);
  /** Digits that are not a class's key, and start no name, don't stop the keys from working. */
  const isStray = () => !isSearching && /^\d+$/.test(input.value) && present().length > 0 && !present().some(({ name }) => name.startsWith(input.value));
  const typed = () => (isStray() && present().some(({ name }) => Number.isNaN(Number(name))) ? "" : input.value.trim());
  const isTyping = () => isSearching || (input.value !== "" && !isStray());
  const isTicking = () => Boolean(typed() || (isAimed && !ticked.has(options[active]?.name)));

  /** Draw the options, and outline one: by its place or name, or else the clear match for what is typed. */
  function list(wanted) {
    const isScrolled = !typed() && box.scrollTop > 0; // a tag was ticked far down
    all = layout(ticked);
    const found = typed() ? search(present(), typed()) : { options: all };
    ({ options } = found);
    input.placeholder = all.length > KEYS.length ? `Type to search ${present().length} ${isTags() ? "tags" : "classes"}` : `Type to add a ${noun()}`;
    fill(box, !options.length && h("p.muted", {}, `There is no ${noun()} yet. Type a name for this row’s ${noun()}, and press Enter. From then on it has a key.`));
    drawUpTo(isScrolled ? Infinity : FIRST_DRAWN);
    const place = typeof wanted === "string" ? options.findIndex(({ name }) => name === wanted) : (wanted ?? -1);
    outline(place < 0 && found.isClear ? 0 : place);
  }

  function drawUpTo(end) {
    const start = box.children.length;
    box.append(...options.slice(start, end).map((option, at) => drawOption(option, start + at)));
  }

  function drawOption(option, place) {
    const { name, about, chance, isGap, isNew } = option;
    if (isGap) return h("div.gap");
    const key = !typed() && option.key;
    return h(
      "div.option",
      {
        id: `${id}-${place}`,
        role: "option",
        "aria-selected": String(ticked.has(name)),
        title: about,
        onmousedown: (event) => event.preventDefault(),
        onclick: () => pick(option),
      },
      h("kbd", { class: key ? null : "blank" }, key),
      h("span.name", {}, isNew ? `Add the ${noun()} “${name}”` : wrappable(name), about && h("small", {}, about)),
      chance >= 0.005 && h("span.chance", {}, meter(chance), h("span", {}, percent(chance))),
    );
  }

  function outline(place) {
    box.querySelector(".active")?.classList.remove("active");
    active = options[place]?.name === undefined ? -1 : place;
    drawUpTo(active + 1);
    box.children[active]?.classList.add("active");
    if (active < 0) input.removeAttribute("aria-activedescendant");
    else input.setAttribute("aria-activedescendant", `${id}-${active}`);
    if (done) fill(done, tags().length ? `Save ${count(tags().length, "tag")}` : "No tags apply", h("kbd", { class: isTicking() ? "blank" : null }, "Enter"));
  }

  /** Return the ticked tags, with the one that is being typed. */
  const tags = () => [...new Set([...ticked, ...splitLabel(typed() && options[active]?.name).map((tag) => tag.trim())])].filter(Boolean);
  const value = () => (typed() && active < 0 ? "" : isTags() ? joinTags(tags()) : (options[active]?.name ?? ""));

  /** A new class takes an Enter of its own, so it is no value yet. */
  function report() {
    const isTicked = isTags() && joinTags(ticked) !== joinTags(splitLabel(base));
    onDraft(typed() || isTicked ? { base, value: options[active]?.isNew ? "" : value(), label: isTags() ? joinTags(ticked) : value(), text: typed() } : null);
  }

  function clear(place) {
    input.value = "";
    isSearching = isAimed = false;
    list(place);
    report();
  }

  function onTyped() {
    isAimed = false;
    box.scrollTop = 0;
    list(input.value ? -1 : first);
    report();
    clearTimeout(strayTimer);
    if (isStray()) onMiss();
    if (!isStray() || typed()) return;
    say(`No ${noun()} has the key ${input.value.at(-1)}.`);
    strayTimer = setTimeout(() => isStray() && clear(active), STRAY_MS);
  }

  /** An input method writes a class's key into the box, perhaps as a full-width digit. */
  function onComposed() {
    const option = !isSearching && all.find(({ key }) => key === input.value.normalize("NFKC"));
    if (option) pick(option);
  }

  function pick({ name }) {
    if (!isTags()) return choose(name);
    const wasTyped = Boolean(typed());
    if (wasTyped || !ticked.delete(name)) splitLabel(name).forEach((tag) => tag.trim() && ticked.add(tag.trim()));
    clear(wasTyped ? -1 : name);
  }

  function pickByKey(option) {
    input.value = "";
    input.focus({ preventScroll: true }); // or Enter would go to the button that was last used
    pick(option);
    if (isTags()) toggled();
  }

  function confirm() {
    if (input.value.trim() && !typed()) return clear(-1); // a key was missed
    if (value()) choose(value());
    else if (typed()) say(`Choose with ↓: a ${noun()} that is like “${typed()}”, or a new one.`);
  }

  function aim(step) {
    let place = active + step;
    while (options[place]?.isGap) place += step;
    isAimed = true;
    outline(options[place] ? place : active < 0 ? 0 : active);
    box.children[active]?.scrollIntoView({ block: "nearest" });
    input.focus({ preventScroll: true });
    report();
  }

  function onKey(event) {
    const { key } = event;
    const once = (action) => (event.repeat || action(), true); // a held key labels one row
    const shortcut = !isTyping() && all.find((option) => option.key === key);
    if (shortcut) return once(() => pickByKey(shortcut));
    if (key === "ArrowDown" || key === "ArrowUp") return aim(key === "ArrowDown" ? 1 : -1), true;
    if (key === "Escape" && (isTyping() || isStray())) return clear(first), true;
    if (isOnControl(event) && !isCharacter(event)) return false;
    if (key === "Enter") return once(() => (isTags() && isTicking() && active >= 0 ? pick(options[active]) : confirm()));
    if (key === " " && !isTyping()) return once(() => isTags() && active >= 0 && pickByKey(options[active]));
    if (!isCharacter(event)) return false;
    input.focus({ preventScroll: true });
    if (key !== "/" || isTyping()) return false;
    input.value = "";
    return (isSearching = true);
  }

  return {
    element: h("div.chooser", {}, input, box, done),
    input,
    show({ guess, chances, label, text = "", isSaved, base: before }) {
      [ticked, round] = [new Set(isTags() || isSaved ? splitLabel(label) : []), app.state.round];
      const last = all;
      layout = makeLayout(ticked, [label, guess].flatMap(splitLabel), chances);
      box.scrollTop = 0; // before the changes, after which it would force a layout
      input.value = text;
      isSearching = text !== "";
      [base, isAimed] = [before, false];
      list(isTags() ? -1 : label || (text ? -1 : guess));
      first = text ? -1 : active;
      if (last.length > KEYS.length || all.length > KEYS.length) return;
      if (!last.some(({ name, key }) => all.some((one) => one.name === name && one.key !== key))) return;
      app.message = () => "The classes have changed, and so have their keys.";
      surprised();
    },
    refresh() {
      const outlined = options[active] && currentName(options[active].name, round);
      ticked = new Set([...ticked].map((name) => currentName(name, round)));
      [base, round] = [currentName(base, round), app.state.round];
      if (JSON.stringify(layout(ticked)) === JSON.stringify(all)) return;
      list(outlined);
      if (options[active]?.name !== outlined) outline(-1);
    },
    outlined: () => options[active]?.name,
    hasText: () => typed() !== "",
    isTyping,
    onKey,
  };
}
