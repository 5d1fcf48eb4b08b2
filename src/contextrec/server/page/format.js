// Numbers, times and rules in words.

const LOCALE = "en";
const UNITS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
];

export const number = (value) => value.toLocaleString(LOCALE, { maximumFractionDigits: 2 });
export const score = (value) => value.toLocaleString(LOCALE, { maximumSignificantDigits: 3 });
export const lift = (value) => `${value.toFixed(value < 10 ? 2 : 1)}×`;
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function percent(share, signDisplay = "auto") {
  return share.toLocaleString(LOCALE, { style: "percent", minimumFractionDigits: 1, signDisplay });
}

export function date(time) {
  return new Date(time).toLocaleDateString(LOCALE, { dateStyle: "medium", timeZone: "UTC" });
}

export function dateAndTime(time) {
  return `${new Date(time).toLocaleString(LOCALE, { dateStyle: "medium", timeStyle: "short", timeZone: "UTC" })} UTC`;
}

/** How long ago a time was, as in "3 hours". */
export function age(time) {
  const elapsed = Date.now() - new Date(time);
  for (const [unit, length] of UNITS) {
    if (elapsed >= length) return counted(Math.floor(elapsed / length), unit);
  }
  return "Under a minute";
}

/** A cell of the items table. */
export function cell(value, kind) {
  if (Array.isArray(value)) return value.join(", ");
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "number") return value.toLocaleString(LOCALE, { maximumFractionDigits: 4, useGrouping: false });
  return kind === "date" ? date(value) : value;
}
