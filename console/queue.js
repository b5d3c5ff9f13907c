// The page of one queue, with its statistics and its messages.

import { queueBadges } from "./badges.js";
import { chart } from "./chart.js";
import { definitionList, h, section } from "./dom.js";
import { duration, number } from "./format.js";
import { MessageBrowser } from "./messages.js";
import { findQueue, holdsMessages, queueLink } from "./model.js";

/**
 * @param {string} name
 * @returns {View}
 */
export function queueView(name) {
  const browser = new MessageBrowser(`queues/${encodeURIComponent(name)}/messages`);
  return {
    title: name,
    refresh: () => browser.load(),
    draw(snapshot) {
      const queue = findQueue(snapshot.status, name);
      if (!queue) return [h("h1", {}, name), missingQueueNote(snapshot.status)];
      const heading = h("div.heading", {}, h("h1", {}, name), queueBadges(queue));
      if (!holdsMessages(queue)) return [heading, destinations(snapshot, queue)];
      const messages = browser.draw(queue, () => []);
      return [heading, statistics(snapshot, queue), section("Messages", messages)];
    },
  };
}

/** @param {Status} status */
export function missingQueueNote(status) {
  const text = status.store_open
    ? "This agent has no queue with this name."
    : "Queues cannot be shown, because the agent's store is not open. The Overview page shows why.";
  return h("p.empty.card", {}, text);
}

/**
 * Shows where a queue that holds no messages of its own sends them.
 * @param {Snapshot} snapshot
 * @param {Queue} queue
 */
function destinations({ status, routes }, queue) {
  const targets = routes.filter((route) => route.name === queue.name);
  const links = targets.map((route) =>
    h("div", {}, h("a", { href: queueLink(status, route.queue) }, route.queue)),
  );
  const details = definitionList({
    Type: queue.type,
    Destination: targets.map((route) => route.destination).join(", "),
    "Messages are stored on": links.length > 0 && links,
  });
  return h("div.card", {}, details);
}

/**
 * @param {Snapshot} snapshot
 * @param {Queue} queue
 */
function statistics(snapshot, queue) {
  const details = definitionList({
    Type: queue.type,
    Depth: number(queue.depth),
    "Maximum depth": queue.max_depth !== null && number(queue.max_depth),
    "Age of oldest message": queue.oldest_age_s !== null && duration(Math.ceil(queue.oldest_age_s)),
    Consumers: number(queue.consumers),
  });
  const charts = [
    chart("Depth", snapshot, "depths", queue.name, queue.depth),
    chart("Arrival rate", snapshot, "arrivals", queue.name),
  ];
  return [h("div.card", {}, details), h("div.charts", {}, charts)];
}
