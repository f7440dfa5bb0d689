// How far a team agrees, and each person's record.

import { count, empty, fill, h, number, percent, redraw, table } from "./dom.js";
import { app, get } from "./server.js";

const FEW_ROWS = 30;
// The thresholds are Krippendorff's.
const VERDICTS = [
  [0.8, "Agreement is good"],
  [0.667, "Agreement is fair"],
  [-Infinity, "Agreement is low"],
];

function alphaWords({ alpha, interval, n_rows: n }) {
  const rows = `${count(n, "row")} that several people labelled without seeing each other’s answers`;
  if (!n) return ["Agreement is not known yet", "About one row in ten goes to two people, and none has both answers so far."];
  if (alpha === null) return ["Agreement is not known yet", `The answers are all the same on the ${rows}.`];
  const verdict = n < FEW_ROWS ? "Too few shared rows to judge agreement" : VERDICTS.find(([least]) => alpha >= least)[1];
  const range = interval ? ` (95% interval ${interval.map((end) => end.toFixed(2)).join(" to ")})` : "";
  const scale = "It is 1 if people always agree, and 0 if they agree only as often as by chance. From 0.8 it counts as good, and below 0.67 as low.";
  const advice = n >= FEW_ROWS && alpha < VERDICTS[1][0] && `Go through the disputes together, and ${app.state.task === "number" ? "agree on what the numbers mean" : "describe what each label covers"}.`;
  return [verdict, `Krippendorff’s alpha is ${alpha.toFixed(2)}${range}, on ${rows}. ${scale}`, advice];
}

function records(people) {
  const hasEstimates = people.some(({ accuracy }) => accuracy !== null);
  const outOf = (some, all) => (all ? `${number(some)} of ${number(all)}` : "–");
  const cells = (one) => [h("bdi", {}, one.name), number(one.n_answers), outOf(one.n_agreed, one.n_compared), outOf(one.n_upheld, one.n_judged), hasEstimates && (one.accuracy === null ? "–" : percent(one.accuracy))];
  return table(".people", ["Person", "Labels", "Same as a colleague", "Upheld by a ruling", hasEstimates && "Estimated accuracy"], people.map(cells));
}

function draw(agreement) {
  if (!agreement) return empty("Nothing to compare yet", "Agreement shows once two people have given labels.");
  const [verdict, ...lines] = alphaWords(agreement);
  const disputes = agreement.n_disputed > 0 && h("p", {}, h("a", { href: "#disputes" }, `${count(agreement.n_disputed, "dispute")} to settle`), h("span.muted", {}, ". Agreement leaves out second opinions, which are asked for only on uncertain rows."));
  return [h("div", {}, h("h3.verdict", {}, verdict), lines.map((line) => line && h("p.muted", {}, line))), agreement.people.length > 0 && records(agreement.people), disputes];
}

export function teamSection() {
  const [body, notes] = [h("div.stack"), h("div")];
  let [fetched, isFetching] = [null, false];

  async function fetchAgreement() {
    isFetching = true;
    if (!body.firstChild) fill(body, empty("Working it out…"));
    try {
      const { agreement } = await get("agreement");
      redraw(body, agreement, () => draw(agreement));
    } catch (error) {
      redraw(body, error.message, () => empty("Nothing to show", error.message));
    }
    isFetching = false;
  }

  const element = h("section.card.stack", { id: "team" }, h("h2", {}, "The team"), body, notes);
  return {
    element,
    update() {
      const { team, learnt, busy } = app.state;
      element.hidden = !team;
      if (!team) return;
      redraw(notes, team.notes, () => team.notes.map((line) => h("p.muted", {}, line)));
      notes.hidden = !team.notes.length;
      const stage = JSON.stringify([team.version, learnt, busy, app.problem]);
      if (stage === fetched || isFetching) return;
      fetched = stage;
      fetchAgreement();
    },
  };
}
