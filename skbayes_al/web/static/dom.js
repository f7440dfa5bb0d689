// Building elements. Strings only ever become text nodes, so users' text stays text.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Make an element from a selector such as "p.muted". */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = build(document.createElement(tag), attributes, children);
  element.classList.add(...classes);
  return element;
}

export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replace an element's children, leaving out those that are false or empty. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

const drawn = new WeakMap();

/** Redraw only if the facts have changed, so that focus and selection survive a poll. */
export function redraw(element, facts, draw) {
  const key = JSON.stringify(facts);
  if (drawn.get(element) === key) return;
  drawn.set(element, key);
  fill(element, draw());
}

export function button(selector, text, onclick, key) {
  return h(`button${selector}`, { type: "button", onclick }, text, key && h("kbd", { "aria-hidden": "true" }, key));
}

export function select(label, options, onchange) {
  return offer(h("select", { "aria-label": label, onchange }), options);
}

/** Give a select its options, as [value, text], and choose one or else the first. */
export function offer(element, options, chosen) {
  redraw(element, options, () => options.map(([value, text]) => h("option", { value }, text)));
  const place = Math.max(options.findIndex(([value]) => value === chosen), 0);
  if (element.selectedIndex !== place) element.selectedIndex = place;
  return element;
}

/** Let a name such as card_not_working wrap between its words. */
export const wrappable = (name) => name.split(/(?<=_)/).map((word, at) => [at > 0 && h("wbr"), word]);

export function empty(title, ...advice) {
  return h("div.empty", {}, h("h2", {}, title), advice.map((part) => part && h("p", {}, part)));
}

/** Make a table whose rows each start with their heading. Cells that are false are left out. */
export function table(classes, headers, rows) {
  const line = ([first, ...rest]) => h("tr", {}, h("th", { scope: "row" }, first), rest.map((cell) => cell !== false && h("td", {}, cell)));
  return h(`table${classes}`, {}, h("thead", {}, h("tr", {}, headers.map((text) => text && h("th", { scope: "col" }, text)))), h("tbody", {}, rows.map(line)));
}

export function meter(share) {
  return h("span.meter", { "aria-hidden": "true" }, h("span", { style: { width: `${100 * share}%` } }));
}

/** Open a modal dialog, which Escape closes. */
export function openDialog(title, ...children) {
  const close = button(".quiet", "Close", () => dialog.close(), "Esc");
  const dialog = h(
    "dialog",
    { "aria-label": title, tabindex: "-1", onclose: () => dialog.remove() },
    h("div.row.spread", {}, h("h2", {}, title), close),
    children,
  );
  document.body.append(dialog);
  dialog.showModal();
  dialog.focus();
  return dialog;
}

export const isMac = /Mac|iP/.test(navigator.platform);

export function download(name, blob) {
  const link = h("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// Made once: toLocaleString and localeCompare build one at every call.
const numbers = new Intl.NumberFormat("en");
export const { compare } = new Intl.Collator("en", { numeric: true });
export const number = (value) => numbers.format(value);
export const figure = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (share) => (share < 0.005 ? "<1%" : share > 0.995 ? ">99%" : `${Math.round(100 * share)}%`);
