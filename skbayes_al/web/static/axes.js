// The axes of a chart.

import { number, svg } from "./dom.js";

/** Return about five steps that span the range. */
export function ticks(top, bottom = 0) {
  const span = top - bottom;
  const power = 10 ** Math.floor(Math.log10(span / 5));
  const step = power * ([1, 2, 5].find((factor) => 5 * factor * power >= span) ?? 10);
  const first = Math.floor(bottom / step);
  return Array.from({ length: Math.ceil(top / step) - first + 1 }, (_, i) => (first + i) * step);
}

/** Return the scales `x` and `y`, and `draw(description, ...marks)`, which makes the chart. `format` writes the `ys`. */
export function axes(width, xs, ys, xTitle, format, left = 52) {
  const [height, right, top, bottom] = [240, 18, 12, 42];
  const x = (value) => left + ((width - left - right) * value) / xs.at(-1);
  const y = (value) => height - bottom - ((height - top - bottom) * (value - ys[0])) / (ys.at(-1) - ys[0]);
  const draw = (description, ...marks) =>
    svg(
      "svg",
      { viewBox: `0 0 ${width} ${height}`, class: "chart", role: "img", "aria-label": description },
      ys.map((value) => [
        svg("line", { x1: left, x2: width - right, y1: y(value), y2: y(value) }),
        svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, format(value)),
      ]),
      xs.map((value) => svg("text", { x: x(value), y: height - bottom + 18, "text-anchor": "middle" }, number(value))),
      svg("text", { x: (left + width - right) / 2, y: height - 4, "text-anchor": "middle" }, xTitle),
      marks,
    );
  return { x, y, draw };
}
