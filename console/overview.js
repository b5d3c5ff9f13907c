// The first page: what needs attention, the cluster, the routes, the queues and the listeners.

import { queueBadges } from "./badges.js";
import { sparkline } from "./chart.js";
import { h, inlineCode, redraw, section, table } from "./dom.js";
import { count, duration, number, rate } from "./format.js";
import { alerts, holdsMessages, latestValue, queueLink } from "./model.js";
import { routeDiagram } from "./routes.js";

/** The most rows in each list, so that a hub's page stays fast. The search finds the others. */
const MAX_ROWS = 50;
const MAX_ALERTS = 8;
/** The most queues that are named for one cluster member. */
const MAX_OFFERS = 6;

/** @returns {View} */
export function overview() {
  let search = "";
  /** @param {Event} event */
  const oninput = (event) => {
    search = /** @type {HTMLInputElement} */ (event.target).value.trim().toLowerCase();
    redraw();
  };
  return {
    title: "Overview",
    draw(snapshot) {
      const { status } = snapshot;
      const hint = "Find a channel or a queue";
      const input = h("input", { type: "search", placeholder: hint, "aria-label": hint, oninput });
      return [
        h("div.heading", {}, h("h1", {}, "Overview"), input),
        status.standby && h("p.reason.card.idle", {}, h("strong", {}, "Standby: "), status.standby),
        alertSection(status),
        listSections(snapshot, search),
      ];
    },
  };
}

/**
 * @param {Snapshot} snapshot
 * @param {string} search The text in the search field, in lower case.
 */
function listSections(snapshot, search) {
  const { status } = snapshot;
  /** @param {...string} names */
  const matches = (...names) => names.some((name) => name.toLowerCase().includes(search));
  const members = status.cluster?.members ?? [];
  return [
    listSection({
      title: `Cluster ${status.cluster?.name}`,
      items: members.filter(({ name, queues }) =>
        matches(name, ...queues.map((queue) => queue.name)),
      ),
      isImportant: (member) => member.unreachable || member.state !== "active",
      draw: (shown) => memberTable(status, shown),
    }),
    listSection({
      title: "Routes",
      items: status.channels.filter(({ name, partner }) => matches(name, partner)),
      isImportant: (channel) => Boolean(channel.reason),
      draw: (shown) => routeDiagram(snapshot, shown),
    }),
    listSection({
      title: "Queues",
      items: status.queues.filter(({ name }) => matches(name)),
      isImportant: (queue) => queue.depth > 0,
      draw: (shown) => queueTable(snapshot, shown),
    }),
    listSection({
      title: "Subscriptions",
      items: status.subscriptions.filter(({ name, topic }) => matches(name, topic)),
      isImportant: (subscription) => Boolean(subscription.depth),
      draw: subscriptionTable,
    }),
    listSection({
      title: "Listeners",
      items: status.listeners.filter(({ protocol }) => matches(protocol)),
      isImportant: () => true,
      draw: listenerTable,
    }),
  ];
}

/**
 * Draws up to `MAX_ROWS` items in their given order. Important items are the last to be omitted.
 * @template T
 * @param {object} list
 * @param {string} list.title
 * @param {T[]} list.items
 * @param {(item: T) => boolean} list.isImportant
 * @param {(shown: T[]) => Child} list.draw
 */
function listSection({ title, items, isImportant, draw }) {
  if (items.length === 0) return null;
  const byImportance = new Set([...items.filter(isImportant), ...items]);
  const kept = new Set([...byImportance].slice(0, MAX_ROWS));
  const hidden = items.length - kept.size;
  const more = `This list omits ${count(hidden, "more item")}. Search to narrow the list.`;
  const note = hidden > 0 && h("p.note", {}, more);
  return section(title, draw(items.filter((item) => kept.has(item))), note);
}

/** @param {Status} status */
function alertSection(status) {
  const all = alerts(status);
  if (all.length === 0) return null;
  const items = all
    .slice(0, MAX_ALERTS)
    .map(({ key, health, title, text, link }) =>
      h(
        `li.reason.card.${health}`,
        { "data-key": key },
        h(link ? "a" : "strong", { href: link }, title),
        text && h("p", {}, inlineCode(text)),
      ),
    );
  const hidden = all.length - items.length;
  const more =
    `This list omits ${count(hidden, "more problem")}. ` +
    "Run `xmitq status` to see every problem.";
  const note = hidden > 0 && h("p.note", {}, inlineCode(more));
  return section("Needs attention", h("ul.stack", {}, items), note);
}

/**
 * @param {Snapshot} snapshot
 * @param {Queue[]} queues
 */
function queueTable(snapshot, queues) {
  /** @param {Queue} queue */
  const statistics = (queue) => [
    number(queue.depth),
    sparkline(snapshot, "depths", queue.name),
    rate(latestValue(snapshot, "arrivals", queue.name)),
    queue.oldest_age_s === null ? "–" : duration(Math.ceil(queue.oldest_age_s)),
    number(queue.consumers),
  ];
  return table(
    ["Queue", "Type", "#Depth", "Depth over time", "#Arrival rate", "#Oldest age", "#Consumers"],
    queues.map((queue) => [
      queue.name,
      [h("a", { href: queueLink(snapshot.status, queue.name) }, queue.name), queueBadges(queue)],
      queue.type,
      ...(holdsMessages(queue) ? statistics(queue) : Array(5).fill("")),
    ]),
  );
}

/**
 * @param {Status} status
 * @param {Member[]} members
 */
function memberTable(status, members) {
  return table(
    ["Member", "State", "Address", "Queues (weight)", "#Messages waiting"],
    members.map((member) => [
      member.name,
      [member.name, " ", h("span.note", {}, memberRoles(status, member))],
      memberBadges(member),
      member.address.join(", "),
      offeredQueues(member),
      member.transmission_queue
        ? h("a", { href: queueLink(status, member.transmission_queue) }, number(member.waiting))
        : "–",
    ]),
  );
}

/**
 * @param {Status} status
 * @param {Member} member
 */
function memberRoles(status, { name, repository }) {
  const roles = [name === status.name && "this agent", repository && "repository"];
  return roles.filter(Boolean).join(", ");
}

/** @param {Member} member */
function memberBadges({ state, unreachable }) {
  const unreachableBadge = unreachable && h("span.badge.down", {}, "unreachable");
  if (state === "active") return unreachableBadge || h("span.badge.well", {}, state);
  return [h("span.badge.slow", {}, state), unreachableBadge];
}

/** @param {Member} member */
function offeredQueues({ queues }) {
  const offers = queues
    .slice(0, MAX_OFFERS)
    .map(
      (queue) => `${queue.name} (${queue.weight}${queue.put_inhibited ? ", puts inhibited" : ""})`,
    );
  if (queues.length > MAX_OFFERS) offers.push(`${queues.length - MAX_OFFERS} more`);
  return offers.join(", ");
}

/** @param {Subscription[]} subscriptions */
function subscriptionTable(subscriptions) {
  return table(
    ["Subscription", "Type", "Topic", "#Depth"],
    subscriptions.map(({ name, type, topic, queue, depth }) => [
      `${name} ${queue}`,
      name,
      type,
      topic,
      depth === null ? `delivers to ${queue}` : number(depth),
    ]),
  );
}

/** @param {Listener[]} listeners */
function listenerTable(listeners) {
  return table(
    ["Listener", "Address", "TLS", "#Connections", "#Messages"],
    listeners.map(({ protocol, address, tls, connections, messages }) => [
      protocol,
      protocol.toUpperCase(),
      address,
      tls ? "yes" : "no",
      number(connections),
      number(messages),
    ]),
  );
}
