// An answer belongs to what was on screen when its gesture began. Presses that can't be for what shows now stop here.

import { app, say } from "./server.js";

const STUTTER_MS = 250; // nobody takes in a new row and chooses faster
const BOUNCE_MS = 100; // nor taps one finger faster on purpose
const TAP = { ms: 300, px: 24 }; // a double tap, which not every browser counts
const DOUBLE_CLICK_MS = 900; // the longest that systems let it be set to
const SURPRISE_MS = 500;
const WORD_MS = 1000;
const CONTROLS = "button, a, [role=option]";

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

/** Return when the press in hand began, which on a busy machine is well before it is handled. */
export const pressedAt = () => (latest?.type === "click" && press ? press.at : latest?.timeStamp);

/** Note that the press in hand has brought another row, or another question. */
export function asked() {
  turn = { at: performance.now(), code: latest?.code, pressedAt: latest?.timeStamp, isHeld: true, ms: STUTTER_MS };
}

/**
 * Note that it has moved on to a row that was in view all along, so keys may have been typed ahead.
 * If one of those is dropped, so are those that follow it, which would each land a row too early.
 */
export function advanced(isQuick) {
  asked();
  Object.assign(turn, { at: 0, ms: isQuick ? BOUNCE_MS : STUTTER_MS, isInRun: true });
}

/** Note that the screen is not what the hand expects, so that the next moment's presses don't count. */
export function surprised() {
  quietUntil = performance.now() + SURPRISE_MS;
}

/** Note that a row has come by itself, after a wait. */
export function arrived() {
  turn = { ...turn, at: performance.now() };
  if (turn.at - droppedAt < WORD_MS) surprised();
}

/** Drop a key that came before its row, with the rest of its word. Tell whether it was one that can answer. */
export function dropKey(event) {
  if (!canAnswer(event) || (!isCharacter(event) && isOnControl(event))) return false;
  const isWhole = event.key === "Enter" || (app.state?.task === "classes" && /^\d$/.test(event.key) && !isInWord);
  isInWord = !isWhole && (isInWord || isCharacter(event));
  droppedAt = event.timeStamp;
  say("That came before the row did, so it was not used.");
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
    const isSoon = Boolean(turn.code) && timeStamp - turn.pressedAt < turn.ms;
    const isDoubled = code === turn.code && (isSoon || (event.repeat && turn.isHeld));
    const isRolled = isSoon && turn.isHeld;
    if (isDoubled || (turn.isInRun && (isRolled || (isSoon && turn.isBroken)))) {
      Object.assign(turn, { pressedAt: timeStamp, ms: STUTTER_MS, isBroken: true });
      say("Keys that close together count as one.");
      return stop(event);
    }
    const isEarly = isRolled || timeStamp < Math.max(turn.at, quietUntil) - 1; // clocks are rounded
    if ((isEarly || isInWord) && dropKey(event)) return stop(event);
  }
  latest = event;
}

function isSecond(event) {
  if (!click) return false;
  const isNear = Math.hypot(event.clientX - click.clientX, event.clientY - click.clientY) < TAP.px;
  return event.timeStamp - click.timeStamp < (event.detail > 1 ? DOUBLE_CLICK_MS : isNear ? TAP.ms : 0);
}

function onMouseDown(event) {
  // A double click still selects a word.
  if (isSecond(event) && (event.target !== click.target || event.target.closest(CONTROLS))) event.preventDefault();
}

function onClick(event) {
  if (!event.detail) return; // made by a key
  const control = event.target.closest(CONTROLS);
  if (control && isSecond(event)) return stop(event);
  if (control?.closest(".side") && press && (press.turn !== turn || press.at < quietUntil)) {
    say("That came before the row did, so it was not used.");
    return stop(event);
  }
  [latest, click, isInWord] = [event, event, false];
}

addEventListener("keydown", onKeyDown, true);
addEventListener("keyup", ({ code }) => code === turn.code && (turn.isHeld = false), true);
addEventListener("pointerdown", ({ timeStamp }) => (press = { turn, at: timeStamp }), true);
addEventListener("mousedown", onMouseDown, true);
addEventListener("click", onClick, true);
