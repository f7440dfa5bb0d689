// Debouncing. A key or click is dropped if it began before the row that is on screen appeared, or repeats by accident.

import { app, say } from "./server.js";

const DEBOUNCE_MS = 250; // nobody takes in a new row and chooses faster
const TAP = { ms: 300, px: 24 }; // a double tap, which not every browser counts
const DOUBLE_CLICK_MS = 900; // the longest that systems let it be set to
const RUN_CLICK_MS = 400;
const SURPRISE_MS = 500;
const WORD_MS = 1000;
const CONTROLS = "button, a, [role=option]";
const TOO_EARLY = "That came before the row appeared, so it was ignored.";

let latest = null; // the last key or click that was let through
let turn = { at: 0 }; // the last change of what is asked, and the key that made it
let quietUntil = 0;
let droppedAt = -Infinity;
let isInWord = false; // whether the start of what is being typed was dropped
let [press, click] = [null, null];

export const isCharacter = ({ key }) => /^\S$/u.test(key);
export const isOnControl = (event) => event.target.matches("button, a, select, summary");
export const isShortcut = (event) => event.metaKey || (event.ctrlKey && !event.altKey); // Ctrl with Alt is AltGr
const canAnswer = (event) => !isShortcut(event) && event.key !== "?" && (isCharacter(event) || [" ", "Enter", "ArrowRight", "Delete", "Backspace"].includes(event.key));

/** Return when the current press began, which on a busy machine is well before it is handled. */
export const pressedAt = () => (latest?.type === "click" && press ? press.at : latest?.timeStamp);

function takeTurn(facts) {
  turn = { at: 0, code: latest?.code, pressedAt: latest?.timeStamp, isHeld: true, ...facts };
}

/** Note that the current press has brought another row, or another question. */
export const asked = () => takeTurn({ at: performance.now() });

/** Note that it has moved on to a row that was in view all along, so that keys may have been typed ahead. */
export const advanced = () => takeTurn({ isInRun: true });

/** Note that it has ticked something, which the same key would untick. */
export const toggled = () => takeTurn({ isHeld: false, isTick: true });

/** Note that a key of a run did nothing. Those that follow it would each land a row too early. */
export function missed() {
  Object.assign(turn, { pressedAt: latest.timeStamp, isInRun: true, isBroken: true });
}

/** Tell whether the last keys of a run were not used. */
export const isRunBroken = () => Boolean(turn.isInRun && turn.isBroken);

/** Note that the screen has changed unexpectedly, so that presses are ignored for a moment. */
export function surprised() {
  quietUntil = performance.now() + SURPRISE_MS;
}

/** Note that a row has come by itself, after a wait in which an impatient user may repeat their last answer. */
export function arrived() {
  const at = performance.now();
  turn = { at, code: turn.code, pressedAt: at };
  if (at - droppedAt < WORD_MS) surprised();
  else if (latest === click?.event && click.isAnswer) quietUntil = at + DEBOUNCE_MS;
}

/** Drop a key that came before its row, with the rest of its word. Tell whether it was one that can answer. */
export function dropKey(event) {
  if (!canAnswer(event) || (!isCharacter(event) && isOnControl(event))) return false;
  const isWhole = event.key === "Enter" || (app.state?.task === "classes" && /^\d$/.test(event.key) && !isInWord);
  isInWord = !isWhole && (isInWord || isCharacter(event));
  droppedAt = event.timeStamp;
  say(TOO_EARLY);
  return true;
}

function stop(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

function onKeyDown(event) {
  const { code, timeStamp } = event;
  // Safari ends a composition before the Enter that ends it, and marks that key with 229 alone.
  if (event.isComposing || event.keyCode === 229) return event.stopImmediatePropagation();
  if (timeStamp - droppedAt > WORD_MS || event.key === "Escape") isInWord = false;
  if (canAnswer(event)) {
    const isSoon = timeStamp - turn.pressedAt < DEBOUNCE_MS;
    const isDoubled = code === turn.code && (isSoon || (event.repeat && turn.isHeld));
    const isRolled = isSoon && turn.code && turn.isHeld;
    const isTooClose = isRolled || (isSoon && turn.isInRun && turn.isBroken);
    const isEarly = timeStamp < Math.max(turn.at, quietUntil) - 1; // clocks are rounded
    if (isDoubled || ((isTooClose || isEarly || isInWord) && dropKey(event))) {
      if (isDoubled || turn.isInRun) Object.assign(turn, { pressedAt: timeStamp, isBroken: true });
      if (isDoubled) [turn.isHeld, isInWord] = [true, isInWord && event.key !== "Enter"];
      if (isDoubled || isTooClose) say("Keys that close together count as one.");
      return stop(event);
    }
    // Many people follow any choice with Enter, which here would take the next row's guess.
    if (isSoon && turn.code && !turn.isTick && event.key === "Enter" && !event.shiftKey) {
      say(TOO_EARLY);
      return stop(event);
    }
    turn.code = undefined; // with a key between them, two presses are deliberate
  }
  latest = event;
}

function isSecond(event) {
  if (!click) return false;
  const { clientX, clientY, timeStamp } = click.event;
  const isNear = Math.hypot(event.clientX - clientX, event.clientY - clientY) < TAP.px;
  // In a run, people click one class for tile after tile, at a pace that the system counts as double.
  const double = turn.isInRun && click.isAnswer ? RUN_CLICK_MS : DOUBLE_CLICK_MS;
  return event.timeStamp - timeStamp < (event.detail > 1 ? double : isNear ? TAP.ms : 0);
}

function onMouseDown(event) {
  // A double click still selects a word.
  if (isSecond(event) && (event.target !== click.event.target || event.target.closest(CONTROLS))) event.preventDefault();
}

function onClick(event) {
  if (!event.detail) return; // made by a key
  const control = event.target.closest(CONTROLS);
  const isAnswer = Boolean(control?.closest(".side"));
  if (control && isSecond(event)) {
    if (isAnswer) say("Clicks that close together count as one.");
    return stop(event);
  }
  if (isAnswer && press && (press.turn !== turn || press.at < Math.max(turn.at, quietUntil) - 1)) {
    say(TOO_EARLY);
    return stop(event);
  }
  [latest, click, isInWord] = [event, { event, isAnswer }, false];
}

addEventListener("keydown", onKeyDown, true);
addEventListener("keyup", ({ code }) => code === turn.code && (turn.isHeld = false), true);
addEventListener("pointerdown", ({ timeStamp }) => (press = { turn, at: timeStamp }), true);
addEventListener("mousedown", onMouseDown, true);
addEventListener("click", onClick, true);
