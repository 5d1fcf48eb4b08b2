// Two charts. They are made of plain elements, so that their text keeps its size on any screen.

import { element } from "./dom.js";
import * as format from "./format.js";

const COLOURS = 4; // as many as the style sheet has

const colour = (place) => `var(--series-${place % COLOURS})`;

/** A stacked bar for each day. A series is `{ label, values }`, with a value for each of the days. */
export function dailyChart(noun, days, series) {
  const totals = days.map((_, day) => series.reduce((sum, { values }) => sum + values[day], 0));
  const top = roundedUp(Math.max(...totals));
  const bars = days.map((name, day) => {
    const parts = series.map(({ values }, place) =>
      element("span", { "--share": values[day] / top, "--colour": colour(place) }),
    );
    return element("div", { title: `${format.date(name)}: ${format.number(totals[day])} ${noun}` }, parts);
  });
  const texts = (values) => values.map((text) => element("span", {}, text));
  const legend = series.map(({ label }, place) => element("span.key", { "--colour": colour(place) }, label));
  const ariaLabel = `${noun} a day: ${format.number(totals.at(-1))} today, and at most ${format.number(Math.max(...totals))}`;
  return element(
    "div.daily",
    { role: "img", ariaLabel },
    element("div.scale", {}, texts([top, top / 2, 0].map(format.number))),
    element("div.bars", {}, bars),
    element(
      "div.spread",
      {},
      texts([format.date(days[0])]),
      series.length > 1 && element("span", {}, legend),
      texts(["today"]),
    ),
  );
}

/** The next even number, with one or two leading digits, for the top of a scale. */
function roundedUp(value) {
  const step = 2 * 10 ** Math.max(0, Math.floor(Math.log10(value / 2)));
  return Math.ceil(value / step) * step;
}

/** A share, with its interval below it. */
export function withInterval({ value, low, high }, signDisplay) {
  const text = (share) => format.percent(share, signDisplay);
  return element(
    "span.estimate",
    {},
    element("b", {}, text(value)),
    element("span.muted.below", {}, high === null ? `${text(low)} or more` : `${text(low)} to ${text(high)}`),
  );
}

/** Estimates with their intervals, on an axis with zero in the middle. A row is `{ label, value, low, high }`. */
export function intervalChart(caption, rows) {
  // Early intervals are vast, or have no upper end. They run off the axis, and do not squeeze the others.
  const ends = rows.flatMap(({ value, low, high }) => [Math.abs(value), -low, Math.min(high ?? 1, 1)]);
  const reach = 1.1 * Math.max(0.01, ...ends);
  const position = (value) => Math.min(1, (value + reach) / (2 * reach));
  const lines = rows.map((row) => {
    const { label, value, low, high } = row;
    const interval = element(high === null || high > reach ? "span.interval.open" : "span.interval", {
      "--low": position(low),
      "--high": position(high ?? Infinity),
    });
    const point = element("span.point", { "--at": position(value) });
    return [element("span", {}, label), element("div.track", {}, interval, point), withInterval(row, "exceptZero")];
  });
  const ticks = ["worse", "no change", "better"].map((text) => element("span", {}, text));
  const drawing = element("div.intervals", {}, lines, element("div.spread.muted", { ariaHidden: "true" }, ticks));
  return element("figure.padded", {}, element("figcaption.muted", {}, caption), drawing);
}
