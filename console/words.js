// Figures and times as people read them.

const WHOLE = new Intl.NumberFormat("en");
const BRIEF = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} figure */
export const number = (figure) => WHOLE.format(figure);

/** @param {number} figure */
export const brief = (figure) => BRIEF.format(figure);

/** @param {number} figure @param {string} noun */
export const count = (figure, noun) => `${number(figure)} ${noun}${figure === 1 ? "" : "s"}`;

/** @param {number | undefined} figure */
export const rate = (figure) => (figure === undefined ? "–" : `${brief(figure)}/s`);

/** @param {number} figure @param {[number, string][]} units The largest first. */
function measure(figure, units) {
  const [unit, name] = units.find(([unit]) => figure >= unit) ?? units[units.length - 1];
  return `${Number((figure / unit).toFixed(figure < 10 * unit ? 1 : 0))} ${name}`;
}

/** @param {number} bytes */
export const size = (bytes) =>
  measure(bytes, [[2 ** 40, "TiB"], [2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]]);

/** @param {number} seconds */
export const duration = (seconds) =>
  measure(seconds, [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"]]);

/** In the reader's zone, with the date unless that is today's. @param {string | number} time */
export function clock(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString("en-GB", { timeStyle: "medium", dateStyle: isToday ? undefined : "medium" });
}
