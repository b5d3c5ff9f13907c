// The table of a cluster's members.

import { h } from "./dom.js";
import { number } from "./format.js";
import { queueLink } from "./model.js";
import { pagedTable } from "./paged-table.js";

/** The most queues that are named for one member. */
const MAX_OFFERS = 6;

/**
 * @param {Status} status
 * @param {Member[]} members
 */
export function memberTable(status, members) {
  /** @param {Member} member */
  const severity = ({ unreachable, state }) => 2 * Number(unreachable) + Number(state !== "active");
  /** @param {Member} member */
  const waiting = ({ transmission_queue, waiting }) =>
    transmission_queue
      ? h("a", { href: queueLink(status, transmission_queue) }, number(waiting))
      : "–";
  return pagedTable({
    id: "members",
    items: members,
    key: (member) => member.name,
    urgency: [severity, (member) => member.waiting],
    columns: [
      {
        heading: "Member",
        draw: (member) => [member.name, " ", h("span.note", {}, memberRoles(status, member))],
        sortBy: (member) => member.name,
      },
      { heading: "State", draw: memberBadges, sortBy: severity },
      { heading: "Address", draw: (member) => member.address.join(", ") },
      { heading: "Queues (weight)", draw: offeredQueues },
      { heading: "#Messages waiting", draw: waiting, sortBy: (member) => member.waiting },
    ],
  });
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
