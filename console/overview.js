// The first page: what needs attention, the routes, and the queues.

import { sparkline } from "./chart.js";
import { h, prose, redraw, section, table } from "./dom.js";
import { hindrances, holdsMessages, latest, queueLink, troubles } from "./model.js";
import { routes } from "./routes.js";
import { duration, number, rate } from "./words.js";

/** Of each list, so that a hub's page stays quick. The search reaches the others. */
const MAX_ROWS = 50;
const MAX_TROUBLES = 8;
const MAX_OFFERS = 6;

/** @returns {View} */
export function overview() {
  let sought = "";
  /** @param {Event} event */
  const seek = (event) => {
    sought = /** @type {HTMLInputElement} */ (event.target).value.trim().toLowerCase();
    redraw();
  };
  /** @param {...string} names */
  const matches = (...names) => names.some((name) => name.toLowerCase().includes(sought));
  return {
    title: "Overview",
    draw(picture) {
      const { status } = picture;
      const channels = status.channels.filter((it) => matches(it.name, it.partner));
      const subscribed = status.subscriptions.filter((it) => matches(it.name, it.topic));
      const known = (status.cluster?.members ?? []).filter((it) => matches(it.name, ...it.queues.map((queue) => queue.name)));
      const search = { type: "search", placeholder: "Find a channel or a queue", "aria-label": "Find a channel or a queue", oninput: seek };
      return [
        h("div.heading", {}, h("h1", {}, "Overview"), h("input", search)),
        status.standby && h("p.reason.card.idle", {}, h("strong", {}, "Standby: "), status.standby),
        attention(status),
        list(`Cluster ${status.cluster?.name}`, known, (it) => it.unreachable || it.state !== "active", (some) => members(status, some)),
        list("Routes", channels, (it) => Boolean(it.reason), (some) => routes(picture, some)),
        list("Queues", status.queues.filter((it) => matches(it.name)), (it) => it.depth > 0, (some) => queues(picture, some)),
        list("Subscriptions", subscribed, (it) => Boolean(it.depth), subscriptions),
        list("Listeners", status.listeners.filter((it) => matches(it.protocol)), () => true, listeners),
      ];
    },
  };
}

/**
 * @template T
 * @param {string} title @param {T[]} all @param {(item: T) => boolean} matters @param {(some: T[]) => Child} draw
 */
function list(title, all, matters, draw) {
  const kept = new Set([...new Set([...all.filter(matters), ...all])].slice(0, MAX_ROWS));
  const rest = all.length > kept.size && h("p.note", {}, `${number(all.length - kept.size)} more; the search finds them.`);
  return all.length > 0 && section(title, draw(all.filter((item) => kept.has(item))), rest);
}

/** @param {Status} status */
function attention(status) {
  const all = troubles(status);
  const items = all.slice(0, MAX_TROUBLES).map(({ key, health, title, text, link }) =>
    h(`li.reason.card.${health}`, { "data-key": key }, h(link ? "a" : "strong", { href: link }, title), text && h("p", {}, prose(text))),
  );
  const rest = all.length > items.length && h("p.note", {}, prose(`${number(all.length - items.length)} more; \`xmitq status\` lists them all.`));
  return all.length > 0 && section("Needs attention", h("ul.stack", {}, items), rest);
}

/** @param {Picture} picture @param {Queue[]} some */
function queues(picture, some) {
  /** @param {Queue} queue */
  const figures = (queue) => [
    number(queue.depth),
    sparkline(picture, "depths", queue.name),
    rate(latest(picture, "arrivals", queue.name)),
    queue.oldest_age_s === null ? "–" : duration(Math.ceil(queue.oldest_age_s)),
    number(queue.consumers),
  ];
  return table(
    ["Queue", "Type", "#Depth", "Depth over time", "#Arriving", "#Oldest", "#Readers"],
    some.map((queue) => [
      queue.name,
      [h("a", { href: queueLink(picture.status, queue.name) }, queue.name), hindrances(queue).map((word) => h("span.badge.slow", {}, word))],
      queue.type,
      ...(holdsMessages(queue) ? figures(queue) : Array(5).fill("")),
    ]),
  );
}

/** @param {Status} status @param {Member[]} some */
function members(status, some) {
  /** @param {Member} member */
  const offers = ({ queues }) => [
    ...queues.slice(0, MAX_OFFERS).map((it) => `${it.name} (${it.weight}${it.put_inhibited ? ", inhibited" : ""})`),
    ...(queues.length > MAX_OFFERS ? [`${queues.length - MAX_OFFERS} more`] : []),
  ];
  /** @param {Member} member */
  const role = ({ name, repository }) => [name === status.name && "this agent", repository && "repository"].filter(Boolean).join(", ");
  return table(
    ["Member", "State", "Address", "Queues (weight)", "#Waiting"],
    some.map((it) => [
      it.name,
      [it.name, " ", h("span.note", {}, role(it))],
      [
        !(it.unreachable && it.state === "active") && h(`span.badge.${it.state === "active" ? "well" : "slow"}`, {}, it.state),
        it.unreachable && h("span.badge.down", {}, "unreachable"),
      ],
      it.address.join(", "),
      offers(it).join(", "),
      it.transmission_queue ? h("a", { href: queueLink(status, it.transmission_queue) }, number(it.waiting)) : "–",
    ]),
  );
}

/** @param {Subscription[]} some */
function subscriptions(some) {
  return table(
    ["Subscription", "Type", "Topic", "#Depth"],
    some.map((it) => [`${it.name} ${it.queue}`, it.name, it.type, it.topic, it.depth === null ? `to ${it.queue}` : number(it.depth)]),
  );
}

/** @param {Listener[]} some */
function listeners(some) {
  return table(
    ["Listener", "Address", "TLS", "#Connections", "#Messages"],
    some.map((it) => [it.protocol, it.protocol.toUpperCase(), it.address, it.tls ? "yes" : "no", number(it.connections), number(it.messages)]),
  );
}
