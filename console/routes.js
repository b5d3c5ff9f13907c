// Draws the routes: this agent on one side, its partners on the other, and the channels between.

import { channelBadge } from "./badges.js";
import { h } from "./dom.js";
import { age, count, number, rate } from "./format.js";
import { channelKey, channelLink, findQueue, health, latestValue, queueLink } from "./model.js";

/** The most remote queues and aliases that are listed under one transmission queue. */
const MAX_NAMES = 3;

const DIRECTION_LABELS = { out: "sends to", in: "receives from", both: "serves" };

/**
 * @param {Snapshot} snapshot
 * @param {Channel[]} channels
 */
export function routeDiagram(snapshot, channels) {
  const byPartner = channels.toSorted((a, b) =>
    a.partner.localeCompare(b.partner, "en", { numeric: true }),
  );
  const headings = [`On ${snapshot.status.name}`, "Channel", "Partner"].map((heading) =>
    h("span", {}, heading),
  );
  const rows = byPartner.map((channel) => routeRow(snapshot, channel));
  return h(
    "div.routes.card",
    {},
    h("div.sides", { "aria-hidden": "true" }, headings),
    h("ul", {}, rows),
  );
}

/** @param {Channel} channel */
function direction({ type, connections }) {
  // Only a client channel counts connections.
  if (connections !== null) return "both";
  return ["sender", "server"].includes(type) ? "out" : "in";
}

/**
 * @param {Snapshot} snapshot
 * @param {Channel} channel
 */
function routeRow(snapshot, channel) {
  const messageRate = latestValue(snapshot, "moved", channelKey(channel));
  const isMoving = Boolean(messageRate) && health(channel) === "well";
  return h(
    `li.route.${direction(channel)}.${health(channel)}.${isMoving ? "moving" : ""}`,
    { "data-key": channelKey(channel) },
    localEnd(snapshot, channel),
    connector(channel, messageRate),
    remoteEnd(channel),
  );
}

/**
 * @param {Snapshot} snapshot
 * @param {Channel} channel
 */
function localEnd({ status, routes }, channel) {
  const queue = findQueue(status, channel.transmission_queue);
  if (!queue) {
    const text =
      direction(channel) === "out"
        ? (channel.transmission_queue ?? "One transmission queue for each partner")
        : "The queue that each message is addressed to";
    return h("div.near.node.plain", {}, h("span.note", {}, text));
  }
  const oldest = queue.oldest_age_s === null ? "" : `, the oldest for ${age(queue.oldest_age_s)}`;
  const backlog =
    queue.depth > 0
      ? h("span.waiting", {}, `${number(queue.depth)} waiting${oldest}`)
      : h("span.note", {}, "nothing waiting");
  const sources = routes.filter((route) => route.queue === queue.name);
  return h(
    "div.near.node",
    {},
    h("a", { href: queueLink(status, queue.name) }, queue.name),
    backlog,
    sources
      .slice(0, MAX_NAMES)
      .map((route) => h("span.note", {}, `${route.name} → ${route.destination}`)),
    sources.length > MAX_NAMES && h("span.note", {}, `and ${sources.length - MAX_NAMES} more`),
  );
}

/**
 * Draws the arrow that represents the channel, with its labels.
 * @param {Channel} channel
 * @param {number | undefined} messageRate
 */
function connector(channel, messageRate) {
  const notes = [
    channel.type,
    health(channel) === "well" && rate(messageRate),
    channel.in_doubt > 0 && `${number(channel.in_doubt)} in doubt`,
  ];
  const exits = channel.exits.map((exit) =>
    h("span.exit", { title: `${exit.kind} exit` }, exit.name),
  );
  return h(
    "div.link",
    {},
    h("div.above", {}, h("a", { href: channelLink(channel) }, channel.name), channelBadge(channel)),
    h("div.wire", { role: "img", "aria-label": DIRECTION_LABELS[direction(channel)] }),
    h("div.below", {}, notes.filter(Boolean).join(" · "), exits),
  );
}

/** @param {Channel} channel */
function remoteEnd({ partner, connections }) {
  if (connections === null) return h("div.far.node", {}, h("strong", {}, partner));
  const note = h("span.note", {}, count(connections, "connection"));
  return h("div.far.node", {}, h("strong", {}, "Applications"), note);
}
