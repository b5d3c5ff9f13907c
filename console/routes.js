// The picture of the routes: this agent on one side, its partners on the other, a channel between.

import { badge } from "./channel.js";
import { h } from "./dom.js";
import { channelLink, health, keyOf, latest, queueLink, queueNamed } from "./model.js";
import { count, duration, number, rate } from "./words.js";

const MAX_NAMES = 3;

/** @param {Picture} picture @param {Channel[]} channels */
export function routes(picture, channels) {
  const byPartner = channels.toSorted((a, b) => a.partner.localeCompare(b.partner, "en", { numeric: true }));
  return h(
    "div.routes.card",
    {},
    h("div.sides", { "aria-hidden": "true" }, h("span", {}, `On ${picture.status.name}`), h("span", {}, "Channel"), h("span", {}, "Partner")),
    h("ul", {}, byPartner.map((channel) => route(picture, channel))),
  );
}

/** @param {Picture} picture @param {Channel} channel */
function route(picture, channel) {
  const moved = latest(picture, "moved", keyOf(channel));
  const isClient = channel.connections !== null;
  const way = isClient ? "both" : ["sender", "server"].includes(channel.type) ? "out" : "in";
  const isMoving = Boolean(moved) && health(channel) === "well";
  const notes = [
    channel.type,
    health(channel) === "well" && rate(moved),
    channel.in_doubt > 0 && `${number(channel.in_doubt)} in doubt`,
  ];
  return h(
    `li.route.${way}.${health(channel)}.${isMoving ? "moving" : ""}`,
    { "data-key": keyOf(channel) },
    nearEnd(picture, channel, way),
    h(
      "div.link",
      {},
      h("div.above", {}, h("a", { href: channelLink(channel) }, channel.name), badge(channel)),
      h("div.wire", { role: "img", "aria-label": { out: "sends to", in: "receives from", both: "serves" }[way] }),
      h("div.below", {}, notes.filter(Boolean).join(" · "), channel.exits.map((exit) => h("span.exit", { title: `${exit.kind} exit` }, exit.name))),
    ),
    h("div.far.node", {}, h("strong", {}, isClient ? "Applications" : channel.partner), isClient && h("span.note", {}, count(channel.connections ?? 0, "connection"))),
  );
}

/** @param {Picture} picture @param {Channel} channel @param {string} way */
function nearEnd({ status, routes }, channel, way) {
  const queue = queueNamed(status, channel.transmission_queue);
  if (!queue) {
    const text = way === "out" ? (channel.transmission_queue ?? "A queue for each partner") : "Queues, as addressed";
    return h("div.near.node.plain", {}, h("span.note", {}, text));
  }
  const age = queue.oldest_age_s === null ? "" : `, the oldest for ${duration(Math.ceil(queue.oldest_age_s))}`;
  const leading = routes.filter((route) => route.queue === queue.name);
  return h(
    "div.near.node",
    {},
    h("a", { href: queueLink(status, queue.name) }, queue.name),
    h(queue.depth > 0 ? "span.waiting" : "span.note", {}, queue.depth > 0 ? `${number(queue.depth)} waiting${age}` : "nothing waiting"),
    leading.slice(0, MAX_NAMES).map((route) => h("span.note", {}, `${route.name} → ${route.destination}`)),
    leading.length > MAX_NAMES && h("span.note", {}, `and ${leading.length - MAX_NAMES} more`),
  );
}
