// The page of one queue, with its statistics and its messages.

import { queuePath } from "./api.js";
import { queueBadges } from "./badges.js";
import { chart } from "./chart.js";
import { definitionList, h, section } from "./dom.js";
import { age, number } from "./format.js";
import { MessageList } from "./messages.js";
import { findQueue, holdsMessages, queueAlert, queueBlockers, queueLink } from "./model.js";
import { alertCard } from "./remedies.js";

const WHOLE_QUEUE = { params: {}, subject: "messages" };

/**
 * @param {string} name
 * @returns {View}
 */
export function queueView(name) {
  const list = new MessageList();
  return {
    title: name,
    refresh({ status }) {
      const queue = findQueue(status, name);
      if (queue && holdsMessages(queue))
        list.refresh(queue, `${queuePath(name)}/messages`, WHOLE_QUEUE);
    },
    stop: () => list.stop(),
    draw(snapshot) {
      const queue = findQueue(snapshot.status, name);
      if (!queue) return [h("h1", {}, name), missingQueueNote(snapshot.status)];
      const heading = h("div.heading", {}, h("h1", {}, name), queueBadges(queue));
      const alert = { ...queueAlert(snapshot.status, queue), link: undefined };
      const problem = queueBlockers(queue).length > 0 && alertCard(snapshot, alert);
      if (!holdsMessages(queue)) return [heading, problem, destinations(snapshot, queue)];
      const messages = section("Messages", list.draw(snapshot, queue, WHOLE_QUEUE));
      return [heading, problem, statistics(snapshot, queue), messages];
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
    "Age of oldest message": queue.oldest_age_s !== null && age(queue.oldest_age_s),
    Consumers: number(queue.consumers),
  });
  const charts = [
    chart("Depth", snapshot, "depths", queue.name, queue.depth),
    chart("Arrival rate", snapshot, "arrivals", queue.name),
  ];
  return [h("div.card", {}, details), h("div.charts", {}, charts)];
}
