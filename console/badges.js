// Draws the badges that several pages show beside the name of a channel or a queue.

import { h } from "./dom.js";
import { health, queueBlockers, stateLabel } from "./model.js";

/** @param {Channel} channel */
export function channelBadge(channel) {
  return h(`span.badge.${health(channel)}`, {}, stateLabel(channel));
}

/** @param {Queue} queue */
export function queueBadges(queue) {
  return queueBlockers(queue).map((blocker) => h("span.badge.slow", {}, blocker));
}
