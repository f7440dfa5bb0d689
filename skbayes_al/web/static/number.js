// Giving one row its number.

import { button, fill, h } from "./dom.js";
import { asked, isCharacter, isOnControl } from "./gestures.js";
import { app } from "./server.js";

/** Return a typed number with a decimal point, or "". Of "1,234" nobody can say which mark the comma is. */
function parse(typed) {
  let text = typed.normalize("NFKC").trim().replace("\u2212", "-");
  const grouped = /^[+-]?[1-9]\d{0,2}([,.' ])\d{3}((?:\1\d{3})*)(?:(?!\1)([.,])\d*)?$/.exec(text);
  if (grouped) {
    const [, mark, more, point] = grouped;
    if (more || point || "' ".includes(mark)) text = text.replaceAll(mark, "");
    else if (mark === ",") return "";
  }
  text = text.replace(",", ".");
  return /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text) && Number.isFinite(Number(text)) ? text : "";
}

/** Tell whether a value looks like a digit too many or too few, beside the labels so far. */
function isFar(value) {
  if (!app.state.usual) return false;
  const { low, high, rows } = app.state.usual;
  const [least, most] = [Math.abs(low), Math.abs(high)].sort((a, b) => a - b);
  const spread = rows < 5 || low === high ? Math.max(2 * (high - low), 4 * most) : 2 * (high - low);
  if (spread && (value < low - spread || value > high + spread)) return true;
  return rows >= 5 && low * high > 0 && most < 20 * least && value * Math.sign(low) < least / 4;
}

export function numberChooser(choose, onDraft) {
  const input = h("input.amount", { "aria-label": "Number", placeholder: "Type a number", inputmode: "decimal", autocomplete: "off", oninput });
  const note = h("p.muted.note", { "aria-live": "polite" });
  const save = button(".primary", "Save", confirm, "Enter");
  let [first, estimate, isEdited, questioned] = ["", "", false, null];

  function explain(text, isError) {
    fill(note, isError ? h("span.error", {}, text) : text);
    save.firstChild.textContent = questioned ? "Save anyway" : "Save";
  }

  function oninput() {
    [isEdited, questioned] = [true, null];
    explain(estimate);
    const value = parse(input.value);
    onDraft(input.value || first ? { label: first, text: input.value, value: isFar(Number(value)) ? "" : value } : null);
  }

  function confirm() {
    const value = parse(input.value);
    if (!value) return explain("Write one number, like 1234.5.", true);
    if (value === questioned || value === first || !isFar(Number(value))) return choose(value);
    const { low, high } = app.state.usual;
    questioned = value;
    explain(`Is ${value} right? It is far from the others, ${low === high ? low : `${low} to ${high}`}.`, true);
    input.select();
    asked();
  }

  function restore() {
    [input.value, isEdited, questioned] = [first, false, null];
    input.select();
    explain(estimate);
    onDraft(null);
  }

  const isSelected = () => document.activeElement !== input || input.selectionEnd - input.selectionStart === input.value.length;

  return {
    element: h("div.chooser", {}, input, note, save),
    input,
    show({ guess, label = "", text }) {
      [first, isEdited, questioned] = [label, text !== undefined, null];
      input.value = text ?? label;
      input.setSelectionRange(0, input.value.length); // so that typing replaces it
      estimate = guess && `The model’s estimate is ${guess}.`;
      explain(estimate);
    },
    refresh() {},
    hasText: () => input.value !== "",
    isTyping: () => input.value !== "" && (isEdited || !isSelected()),
    onKey(event) {
      if (isCharacter(event) && event.target !== input) {
        input.focus();
        input.select();
      }
      if (event.key === "Escape" && isEdited) return restore(), true;
      if (event.key !== "Enter" || isOnControl(event)) return false;
      if (!event.repeat) confirm();
      return true;
    },
  };
}
