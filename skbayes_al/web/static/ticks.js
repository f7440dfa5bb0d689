// Round values for a chart's axis.

/** Return about five steps that span the range. */
export function ticks(top, bottom = 0) {
  const span = top - bottom;
  const power = 10 ** Math.floor(Math.log10(span / 5));
  const step = power * ([1, 2, 5].find((factor) => 5 * factor * power >= span) ?? 10);
  const first = Math.floor(bottom / step);
  return Array.from({ length: Math.ceil(top / step) - first + 1 }, (_, i) => (first + i) * step);
}
