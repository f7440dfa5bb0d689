// Finding the class that some typed letters mean.

import { isSameClass, KEYS } from "./labels.js";
import { app } from "./server.js";

const [SAME, ALIKE, START, WORDS, INSIDE, DESCRIPTION, TYPO, NEAR] = [0, 1, 2, 3, 4, 5, 6, 7];
const MAX_TYPOS = 3; // letters; more make another word, as in lost_card and lost_phone
const MIN_NEAR = 4; // letters, below which every name is near

const fold = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase().replace(/[\s_-]+/g, " ").trim();
const digits = (text) => text.replace(/\D/g, "");

/** Count the letters to add, drop, change or swap to make `typed` a start of `name`. */
function distance(typed, name) {
  let [before, last] = [[], Array.from({ length: name.length + 1 }, (_, j) => j)];
  for (let i = 1; i <= typed.length; i++) {
    const row = [i];
    for (let j = 1; j <= name.length; j++) {
      const isSwap = i > 1 && j > 1 && typed[i - 1] === name[j - 2] && typed[i - 2] === name[j - 1];
      row[j] = Math.min(last[j] + 1, row[j - 1] + 1, last[j - 1] + (typed[i - 1] !== name[j - 1]), isSwap ? before[j - 2] + 1 : Infinity);
    }
    [before, last] = [last, row];
  }
  return Math.min(...last);
}

function rankOf({ name, about, key }, typed, query) {
  const [folded, words] = [fold(name), query.split(" ")];
  if (name === typed) return SAME;
  if (folded === query || isSameClass(name, typed) || key === typed) return ALIKE;
  if (!query) return null;
  if (folded.startsWith(query)) return START;
  if (words.every((word) => ` ${folded}`.includes(` ${word}`))) return WORDS;
  if (words.every((word) => folded.includes(word))) return INSIDE;
  const all = `${folded} ${fold(about ?? "")}`;
  return words.every((word) => all.includes(word)) ? DESCRIPTION : null;
}

function nearMisses(all, query) {
  if (query.length < MIN_NEAR) return [];
  const limit = Math.min(Math.floor(query.length / (app.state.listed ? 3 : 4)), MAX_TYPOS);
  const typos = all.filter(({ name }) => digits(name) === digits(query)).map((one) => [one, distance(query, fold(one.name))]);
  const rank = ({ name }, n) => (n === 1 && fold(name)[0] === query[0] ? TYPO : NEAR + n);
  return typos.filter(([, n]) => n <= limit).map(([one, n]) => [one, rank(one, n)]);
}

/**
 * Return the matches, best first, then the typed name as a new class, and whether Enter may take the first.
 * Unless the classes are listed, "male" is as likely a new class as a search for "female".
 * Enter never takes more than one typo, or another first letter: "irrelevant" and "atypical" mean the opposite.
 */
export function search(all, typed) {
  const query = fold(typed);
  const matches = all.map((one) => [one, rankOf(one, typed, query)]).filter(([, rank]) => rank !== null);
  const ranked = (matches.length ? matches : nearMisses(all, query)).sort((a, b) => a[1] - b[1]);
  const isNew = !all.some(({ name }) => isSameClass(name, typed));
  const weakest = app.state.listed ? TYPO : all.length > KEYS.length ? WORDS : START;
  return {
    options: [...ranked.map(([one]) => one), ...(isNew ? [{ name: typed, isNew }] : [])],
    isClear: !ranked.length || ranked[0][1] <= weakest,
  };
}
