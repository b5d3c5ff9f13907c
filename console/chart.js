// Draws a depth or a rate over time.

import { h } from "./dom.js";
import { compact, localTime, number, rate } from "./format.js";
import { latestValue, sampleValue } from "./model.js";

/** The shortest time that a chart spans. */
const MIN_SPAN_MS = 60 * 1000;
/** The width and height of the drawing, which is then stretched to fit. */
const SIDE = 100;

/** @typedef {[x: number, y: number]} Point */

/**
 * @param {Snapshot} snapshot
 * @param {Series} series
 * @param {string} key
 */
function plot({ samples, interval }, series, key) {
  const end = samples.at(-1)?.time ?? Date.now();
  const start = Math.min(samples[0]?.time ?? end, end - MIN_SPAN_MS);
  const peak = Math.max(0, ...samples.map((sample) => sampleValue(sample, series, key) ?? 0));
  const top = roundUp(peak);

  /**
   * The line is broken into segments wherever samples are missing.
   * @type {Point[][]}
   */
  const segments = [];
  let previousTime = -Infinity;
  for (const sample of samples) {
    const value = sampleValue(sample, series, key);
    if (value === undefined) continue;
    if (sample.time - previousTime > 3 * interval) segments.push([]);
    const x = (SIDE * (sample.time - start)) / (end - start);
    const y = SIDE * (1 - value / top);
    segments[segments.length - 1].push([x, y]);
    previousTime = sample.time;
  }
  const drawing = h(
    "svg",
    { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    h("path.area", { d: segments.map(areaPath).join("") }),
    h("path.line", { d: segments.map(linePath).join("") }),
  );
  return { drawing, start, end, peak, top };
}

/** @param {Point[]} points */
function linePath(points) {
  // The first point is repeated, so that a segment of one point is still drawn.
  const coordinates = [points[0], ...points].map(([x, y]) => `${x.toFixed(2)},${y.toFixed(2)}`);
  return `M${coordinates.join("L")}`;
}

/** @param {Point[]} points */
function areaPath(points) {
  const [left] = points[0];
  return `${linePath(points)}V${SIDE}H${left.toFixed(2)}Z`;
}

/**
 * Rounds up to a number whose half is also round, since the scale shows both.
 * @param {number} peak
 */
function roundUp(peak) {
  const power = 10 ** Math.floor(Math.log10(Math.max(peak, 1)));
  return power * ([2, 4, 6, 8].find((step) => step * power >= peak) ?? 10);
}

/**
 * @param {Snapshot} snapshot
 * @param {Series} series
 * @param {string} key
 */
export function sparkline(snapshot, series, key) {
  return h("div.spark", {}, plot(snapshot, series, key).drawing);
}

/**
 * @param {string} title
 * @param {Snapshot} snapshot
 * @param {Series} series
 * @param {string} key
 * @param {number} [depth] The queue's current depth, which may be newer than the last sample.
 */
export function chart(title, snapshot, series, key, depth) {
  const { drawing, start, end, peak, top } = plot(snapshot, series, key);
  const current = depth === undefined ? rate(latestValue(snapshot, series, key)) : number(depth);
  const scale = [top, top / 2, 0].map((mark) => h("span", {}, compact(mark)));
  return h(
    "figure.chart.card",
    {},
    h(
      "figcaption",
      {},
      h("span.title", {}, title),
      h("strong", {}, current),
      h("span.peak", {}, `peak ${compact(Math.max(peak, depth ?? 0))}`),
    ),
    h("div.scale", { "aria-hidden": "true" }, scale),
    drawing,
    h("div.times", {}, h("span", {}, localTime(start)), h("span", {}, localTime(end))),
  );
}
