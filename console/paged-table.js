// Draws a table that may have thousands of rows, a page at a time, in the order that the user picks.

import { h, table } from "./dom.js";
import { number } from "./format.js";
import { linkHere, param } from "./location.js";

const PAGE_SIZE = 25;
const COLLATOR = new Intl.Collator("en", { numeric: true });

/**
 * @template T
 * @typedef {object} Column
 * @property {string} heading It starts with # for a column of numbers.
 * @property {(item: T) => Child} draw
 * @property {(item: T) => string | number} [sortBy] Text sorts upwards, and numbers downwards.
 */

/**
 * @param {string | number} a
 * @param {string | number} b
 */
function compare(a, b) {
  return typeof a === "string" ? COLLATOR.compare(a, String(b)) : Number(b) - a;
}

/**
 * @template T
 * @param {object} list
 * @param {string} list.id Names the table's parameters in the URL.
 * @param {T[]} list.items
 * @param {(item: T) => string} list.key
 * @param {Column<T>[]} list.columns
 * @param {((item: T) => number)[]} [list.urgency] The most urgent come first, unless the user sorts.
 */
export function pagedTable({ id, items, key, columns, urgency = [] }) {
  const sortParam = `${id}.sort`;
  const pageParam = `${id}.page`;
  const order = param(sortParam) ?? "";
  const isReversed = order.startsWith("-");
  const sorted = columns.find((column) => column.sortBy && slug(column) === order.replace("-", ""));
  const criteria = [...(sorted?.sortBy ? [sorted.sortBy] : []), ...urgency, key];
  const rows = items.map((item) => ({
    item,
    values: criteria.map((criterion) => criterion(item)),
  }));
  rows.sort((a, b) =>
    a.values.reduce(
      (/** @type {number} */ result, value, index) => result || compare(value, b.values[index]),
      0,
    ),
  );
  if (sorted && isReversed) rows.reverse();

  const pages = Math.max(1, Math.ceil(rows.length / PAGE_SIZE));
  const page = Math.min(Math.max(1, Math.trunc(Number(param(pageParam))) || 1), pages);
  const first = (page - 1) * PAGE_SIZE;
  const shown = rows.slice(first, first + PAGE_SIZE).map((row) => row.item);

  /**
   * @param {string} label
   * @param {number} index
   */
  const drawHeading = (label, index) => {
    const column = columns[index];
    if (!column.sortBy || items.length < 2) return label;
    const isCurrent = column === sorted;
    const next = isCurrent && !isReversed ? `-${slug(column)}` : slug(column);
    const href = linkHere({ [sortParam]: next, [pageParam]: undefined });
    const isUpwards = (typeof column.sortBy(items[0]) === "string") !== isReversed;
    const attributes = {
      href,
      "aria-label": `Sort by ${label}`,
      "aria-current": isCurrent && "true",
    };
    return h("a.sort", attributes, label, isCurrent && (isUpwards ? " ↑" : " ↓"));
  };
  /**
   * @param {string} label
   * @param {number} target
   */
  const pageLink = (label, target) =>
    target >= 1 &&
    target <= pages &&
    h("a.button", { "data-key": label, href: linkHere({ [pageParam]: String(target) }) }, label);
  const range = `${number(first + 1)} to ${number(first + shown.length)} of ${number(rows.length)}`;
  return [
    table(
      columns.map((column) => column.heading),
      shown.map((item) => [key(item), ...columns.map((column) => column.draw(item))]),
      drawHeading,
    ),
    pages > 1 &&
      h(
        "div.paging",
        {},
        h("span.note", {}, range),
        pageLink("Previous", page - 1),
        pageLink("Next", page + 1),
      ),
  ];
}

/** @param {{ heading: string }} column */
const slug = ({ heading }) => heading.replace("#", "").toLowerCase().replaceAll(" ", "_");
