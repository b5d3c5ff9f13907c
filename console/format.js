// Formats numbers and times for people.

const FULL = new Intl.NumberFormat("en");
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @typedef {[factor: number, symbol: string][]} Units The largest unit comes first. */

/** @type {Units} */
const SIZE_UNITS = [
  [2 ** 40, "TiB"],
  [2 ** 30, "GiB"],
  [2 ** 20, "MiB"],
  [2 ** 10, "KiB"],
  [1, "B"],
];

/** @type {Units} */
const TIME_UNITS = [
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
  [1e-3, "ms"],
  [1e-6, "µs"],
];

/** @param {number} value */
export const number = (value) => FULL.format(value);

/** @param {number} value */
export const compact = (value) => COMPACT.format(value);

/**
 * @param {number} value
 * @param {string} noun
 */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number | undefined} value */
export const rate = (value) => (value === undefined ? "–" : `${compact(value)}/s`);

/** @param {number} bytes */
export const size = (bytes) => withUnit(bytes, SIZE_UNITS);

/** @param {number} seconds */
export const duration = (seconds) => withUnit(seconds, TIME_UNITS);

/** @param {number} seconds It is negative if there is nothing that has an age. */
export const age = (seconds) => (seconds < 0 ? "–" : duration(Math.max(1, Math.ceil(seconds))));

/**
 * The agent writes its explanations in lower case and without a full stop.
 * @param {string} text
 */
export const sentence = (text) => `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;

/**
 * @param {number} value
 * @param {Units} units
 */
function withUnit(value, units) {
  const [factor, symbol] = units.find(([factor]) => value >= factor) ?? units[units.length - 1];
  const decimals = value < 10 * factor ? 1 : 0;
  return `${Number((value / factor).toFixed(decimals))} ${symbol}`;
}

/**
 * Formats a time in the user's time zone. The date is omitted if it is today.
 * @param {string | number} time
 */
export function localTime(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  const dateStyle = isToday ? undefined : "medium";
  return date.toLocaleString("en-GB", { timeStyle: "medium", dateStyle });
}

/**
 * Does as `localTime`, to the millisecond.
 * @param {string} time
 */
export const preciseTime = (time) =>
  `${localTime(time)}.${String(new Date(time).getMilliseconds()).padStart(3, "0")}`;
