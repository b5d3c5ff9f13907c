// The first page: what needs attention, the partners, the cluster, the queues and the listeners.

import { queueBadges } from "./badges.js";
import { sparkline } from "./chart.js";
import { h, section, table } from "./dom.js";
import { age, count, number, rate } from "./format.js";
import { linkHere, param, replaceParams } from "./location.js";
import { memberTable } from "./members.js";
import { alerts, holdsMessages, latestValue, queueBlockers, queueLink } from "./model.js";
import { pagedTable } from "./paged-table.js";
import { isClientChannel, listPartners, partnerSection } from "./partners.js";
import { alertCard } from "./remedies.js";
import { routeDiagram } from "./routes.js";

/** An agent with more partners than this is a hub, and gets a table in place of the diagram. */
const MAX_DRAWN_PARTNERS = 4;
/** Further problems are shown on request. */
const MAX_ALERTS = 6;

/** @returns {View} */
export function overview() {
  /** @param {Event} event */
  const oninput = (event) =>
    replaceParams({ find: /** @type {HTMLInputElement} */ (event.target).value || undefined });
  return {
    title: "Overview",
    draw(snapshot) {
      const { status } = snapshot;
      const hint = "Find a partner, channel or queue";
      const value = param("find") ?? "";
      const input = h("input", {
        type: "search",
        placeholder: hint,
        "aria-label": hint,
        value,
        oninput,
      });
      const partners = listPartners(snapshot);
      const hubPartners = partners.length > MAX_DRAWN_PARTNERS ? partners : undefined;
      return [
        h("div.heading", {}, h("h1", {}, "Overview"), input),
        status.standby && h("p.reason.card.idle", {}, h("strong", {}, "Standby: "), status.standby),
        alertSection(snapshot, hubPartners),
        listSections(snapshot, hubPartners, value.trim().toLowerCase()),
      ];
    },
  };
}

/**
 * @param {Snapshot} snapshot
 * @param {import("./partners.js").Partner[] | undefined} hubPartners
 * @param {string} search The text in the search field, in lower case.
 */
function listSections(snapshot, hubPartners, search) {
  const { status } = snapshot;
  /** @param {...string} names */
  const matches = (...names) => names.some((name) => name.toLowerCase().includes(search));
  const routes = status.channels.filter(
    (channel) =>
      (!hubPartners || isClientChannel(channel)) && matches(channel.name, channel.partner),
  );
  const members = (status.cluster?.members ?? []).filter(({ name, queues }) =>
    matches(name, ...queues.map((queue) => queue.name)),
  );
  const queues = status.queues.filter(({ name }) => matches(name));
  const subscriptions = status.subscriptions.filter(({ name, topic }) => matches(name, topic));
  const listeners = status.listeners.filter(({ protocol }) => matches(protocol));
  return [
    hubPartners && partnerSection(hubPartners, matches),
    members.length > 0 && section(`Cluster ${status.cluster?.name}`, memberTable(status, members)),
    routes.length > 0 && section("Routes", routeDiagram(snapshot, routes)),
    queues.length > 0 && section("Queues", queueTable(snapshot, queues)),
    subscriptions.length > 0 && section("Subscriptions", subscriptionTable(subscriptions)),
    listeners.length > 0 && section("Listeners", listenerTable(listeners)),
  ];
}

/**
 * A hub's table of partners already lists their problems. So here they get one line together,
 * except for those that an operator must clear on this agent.
 * @param {Snapshot} snapshot
 * @param {import("./partners.js").Partner[] | undefined} hubPartners
 */
function alertSection(snapshot, hubPartners) {
  /** @param {import("./model.js").Alert} alert */
  const isInTable = ({ channel }) => channel && !isClientChannel(channel) && !channel.blocker;
  const all = alerts(snapshot.status).filter((alert) => !hubPartners || !isInTable(alert));
  const troubled = hubPartners?.filter((partner) => partner.severity > 0) ?? [];
  if (hubPartners && troubled.length > 0) {
    const verb = troubled.length === 1 ? "has" : "have";
    all.unshift({
      key: "partners",
      health: troubled.some((partner) => partner.severity > 1) ? "down" : "slow",
      title: `${number(troubled.length)} of ${count(hubPartners.length, "partner")} ${verb} a problem`,
      link: linkHere({ show: "problems", find: undefined, "partners.page": undefined }),
    });
  }
  if (all.length === 0) return null;
  const shown = param("problems") === "all" ? all : all.slice(0, MAX_ALERTS);
  const more = h("a", { href: linkHere({ problems: "all" }) }, `Show all ${number(all.length)}`);
  const cards = shown.map((alert) => alertCard(snapshot, alert));
  return section("Needs attention", cards, shown.length < all.length && more);
}

/**
 * @param {Snapshot} snapshot
 * @param {Queue[]} queues
 */
function queueTable(snapshot, queues) {
  /** @param {Queue} queue */
  const oldest = (queue) => queue.oldest_age_s ?? -1;
  /** @param {Queue} queue */
  const arrivalRate = (queue) => latestValue(snapshot, "arrivals", queue.name);
  /**
   * A remote queue or an alias has no figures of its own.
   * @param {(queue: Queue) => Child} draw
   * @returns {(queue: Queue) => Child}
   */
  const figure = (draw) => (queue) => holdsMessages(queue) && draw(queue);
  return pagedTable({
    id: "queues",
    items: queues,
    key: (queue) => queue.name,
    urgency: [(queue) => queueBlockers(queue).length, oldest],
    columns: [
      {
        heading: "Queue",
        draw: (it) => [
          h("a", { href: queueLink(snapshot.status, it.name) }, it.name),
          queueBadges(it),
        ],
        sortBy: (it) => it.name,
      },
      { heading: "Type", draw: (it) => it.type, sortBy: (it) => it.type },
      { heading: "#Depth", draw: figure((it) => number(it.depth)), sortBy: (it) => it.depth },
      { heading: "Depth over time", draw: figure((it) => sparkline(snapshot, "depths", it.name)) },
      {
        heading: "#Arrival rate",
        draw: figure((it) => rate(arrivalRate(it))),
        sortBy: (it) => arrivalRate(it) ?? 0,
      },
      { heading: "#Oldest age", draw: figure((it) => age(oldest(it))), sortBy: oldest },
      {
        heading: "#Consumers",
        draw: figure((it) => number(it.consumers)),
        sortBy: (it) => it.consumers,
      },
    ],
  });
}

/** @param {Subscription[]} subscriptions */
function subscriptionTable(subscriptions) {
  return pagedTable({
    id: "subscriptions",
    items: subscriptions,
    key: ({ name, queue }) => `${name} ${queue}`,
    urgency: [(it) => it.depth ?? 0],
    columns: [
      { heading: "Subscription", draw: (it) => it.name, sortBy: (it) => it.name },
      { heading: "Type", draw: (it) => it.type, sortBy: (it) => it.type },
      { heading: "Topic", draw: (it) => it.topic, sortBy: (it) => it.topic },
      {
        heading: "#Depth",
        draw: ({ depth, queue }) => (depth === null ? `delivers to ${queue}` : number(depth)),
        sortBy: (it) => it.depth ?? 0,
      },
    ],
  });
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
