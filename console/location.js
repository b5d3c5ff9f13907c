// Reads and writes the part of the URL after `#`. It holds everything that a page shows, such as
// its search and its page number, so that a reload keeps those and a link can be shared.

import { redraw } from "./dom.js";

export function currentPath() {
  return location.hash.split("?")[0];
}

function currentParams() {
  return new URLSearchParams(location.hash.slice(currentPath().length));
}

/** @param {string} name */
export const param = (name) => currentParams().get(name) ?? undefined;

/**
 * Builds a link to a page.
 * @param {string[]} segments
 * @param {Record<string, string | undefined>} [params]
 */
export function link(segments, params = {}) {
  return withParams(
    `#/${segments.map(encodeURIComponent).join("/")}`,
    new URLSearchParams(),
    params,
  );
}

/**
 * Builds a link to the current page. A parameter that is undefined is removed.
 * @param {Record<string, string | undefined>} changes
 */
export function linkHere(changes) {
  return withParams(currentPath() || "#/", currentParams(), changes);
}

/**
 * @param {string} path
 * @param {URLSearchParams} params
 * @param {Record<string, string | undefined>} changes
 */
function withParams(path, params, changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === undefined) params.delete(name);
    else params.set(name, value);
  }
  return params.size > 0 ? `${path}?${params}` : path;
}

/**
 * Changes parameters without adding to the browser's history, as is right for each key that is typed.
 * @param {Record<string, string | undefined>} changes
 */
export function replaceParams(changes) {
  history.replaceState(null, "", linkHere(changes));
  redraw();
}
