// How good each column of weak labels is, by the audit.

import { count, figure, h, number, table, wrappable } from "./dom.js";
import { labelText } from "./labels.js";
import { app } from "./server.js";

const FEW_ROWS = 30; // with fewer, only the interval is given

function score({ right, error, rows, unknown }) {
  if (error) {
    const [value, low, high] = error;
    return high === null ? `at least ${figure(low)}` : [figure(value), h("small", {}, `${figure(low)} to ${figure(high)}`)];
  }
  if (!right) return "Unknown";
  const range = `${right.low}% to ${right.high}%`;
  return rows < FEW_ROWS || unknown || right.right % rows === 0 ? range : [`${Math.min(Math.max(Math.round((100 * right.right) / rows), 1), 99)}%`, h("small", {}, range)];
}

function basis({ right, rows, gaps, unknown }) {
  const others = [gaps && count(gaps, "gap"), unknown && `${number(unknown)} with no label`].filter(Boolean);
  return [right ? `${number(right.right)} of ${number(rows)} right` : count(rows, "row"), others.length > 0 && h("small", {}, others.join(", "))];
}

function mistakes({ name, confusions }) {
  const cells = ({ said, truth, rows }) => [wrappable(labelText(said)), wrappable(labelText(truth)), number(rows)];
  return confusions.length > 0 && h("div", {}, h("h3.verdict", {}, "Commonest mistakes of ", h("bdi", {}, name)), table(".mistakes", ["It said", "The audit says", "Rows"], confusions.map(cells)));
}

export function drawSources(sources) {
  const measure = app.state.task === "number" ? "Mean absolute error" : "Accuracy";
  const cells = (one) => [h("bdi", {}, one.name), score(one), basis(one)];
  return [
    table(".sources", ["Column", `${measure}, with its 95% interval`, "Audit rows"], sources.map(cells)),
    sources.map(mistakes),
    h("p.muted", {}, "The model learns from these columns and from your labels. You see neither the columns nor its guesses, so that they can’t bias you."),
  ];
}
