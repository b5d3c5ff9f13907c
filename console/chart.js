// A figure over time.

import { h } from "./dom.js";
import { figure, latest } from "./model.js";
import { brief, clock, number, rate } from "./words.js";

const SHORTEST_MS = 60 * 1000;
/** Of the drawing, which is stretched to fit. */
const SIDE = 100;

/** @param {Picture} picture @param {Series} series @param {string} key */
function plot({ samples, interval }, series, key) {
  const end = samples.at(-1)?.time ?? Date.now();
  const start = Math.min(samples[0]?.time ?? end, end - SHORTEST_MS);
  const peak = Math.max(0, ...samples.map((sample) => figure(sample, series, key) ?? 0));
  const top = roundUp(peak);
  /** A line breaks where nothing is known. @type {[number, number][][]} */
  const runs = [];
  let last = -Infinity;
  for (const sample of samples) {
    const value = figure(sample, series, key);
    if (value === undefined) continue;
    if (sample.time - last > 3 * interval) runs.push([]);
    runs[runs.length - 1].push([(SIDE * (sample.time - start)) / (end - start), SIDE * (1 - value / top)]);
    last = sample.time;
  }
  const line = runs.map((run) => `M${[run[0], ...run].map((at) => at.map((n) => n.toFixed(2))).join("L")}`);
  const area = runs.map((run, at) => `${line[at]}V${SIDE}H${run[0][0].toFixed(2)}Z`);
  const drawing = h(
    "svg",
    { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    h("path.area", { d: area.join("") }),
    h("path.line", { d: line.join("") }),
  );
  return { drawing, start, end, peak, top };
}

/** To a figure whose half is round too. @param {number} peak */
function roundUp(peak) {
  const power = 10 ** Math.floor(Math.log10(Math.max(peak, 1)));
  return power * ([2, 4, 6, 8].find((step) => step * power >= peak) ?? 10);
}

/** @param {Picture} picture @param {Series} series @param {string} key */
export function sparkline(picture, series, key) {
  return h("div.spark", {}, plot(picture, series, key).drawing);
}

/** A depth may be newer than the last sample. @param {string} title @param {Picture} picture @param {Series} series @param {string} key @param {number} [depth] */
export function chart(title, picture, series, key, depth) {
  const { drawing, start, end, peak, top } = plot(picture, series, key);
  const now = depth === undefined ? rate(latest(picture, series, key)) : number(depth);
  return h(
    "figure.chart.card",
    {},
    h("figcaption", {}, h("span.title", {}, title), h("strong", {}, now), h("span.peak", {}, `peak ${brief(Math.max(peak, depth ?? 0))}`)),
    h("div.scale", { "aria-hidden": "true" }, [top, top / 2, 0].map((mark) => h("span", {}, brief(mark)))),
    drawing,
    h("div.times", {}, h("span", {}, clock(start)), h("span", {}, clock(end))),
  );
}
