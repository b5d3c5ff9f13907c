// The page of the dead letters: their groups, and the messages of the group that is chosen.

import { readOnlyNote } from "./actions.js";
import { get } from "./api.js";
import { chips, h, inlineCode, section } from "./dom.js";
import { localTime, number } from "./format.js";
import { Loader } from "./loader.js";
import { linkHere, param } from "./location.js";
import { MessageList } from "./messages.js";
import { findQueue, queueVersion } from "./model.js";
import { pagedTable } from "./paged-table.js";
import { missingQueueNote } from "./queue.js";
import { repairButtons } from "./repair.js";

/** @returns {View} */
export function deadLettersView() {
  /** @type {Loader<DeadLetterGroups>} */
  const counts = new Loader();
  const list = new MessageList();
  const chosen = () => subset(param("reason"), param("destination"));
  return {
    title: "Dead letters",
    refresh({ status }) {
      const queue = findQueue(status, status.dead_letter_queue);
      if (!queue) return;
      counts.update("", queueVersion(queue), (signal) => get("dead-letters/groups", {}, signal));
      list.refresh(queue, "dead-letters", chosen());
    },
    stop() {
      counts.stop();
      list.stop();
    },
    draw(snapshot) {
      const { status, user } = snapshot;
      const queue = findQueue(status, status.dead_letter_queue);
      const heading = h(
        "div.heading",
        {},
        h("h1", {}, "Dead letters"),
        h("span.note", {}, `on queue ${status.dead_letter_queue}`),
        !user.admin && readOnlyNote(user),
      );
      if (!queue) return [heading, missingQueueNote(status)];
      const groups = counts.value && counts.value.total > 0 && groupSection(snapshot, counts.value);
      const { params, subject } = chosen();
      const isFiltered = Object.values(params).some((value) => value !== undefined);
      const messages = section(
        "Messages",
        isFiltered && h("p.note", {}, `Showing ${subject}.`),
        list.draw(snapshot, queue, chosen()),
      );
      return [heading, counts.drawError() || [groups, messages]];
    },
  };
}

/**
 * @param {string | undefined} reason
 * @param {string | undefined} destination
 * @returns {import("./messages.js").Subset}
 */
function subset(reason, destination) {
  const words = [
    "dead letters",
    reason && `with the reason ${reason}`,
    destination !== undefined && (destination ? `for ${destination}` : "with no destination"),
  ];
  return { params: { reason, destination }, subject: words.filter(Boolean).join(" ") };
}

/**
 * @param {string} [reason]
 * @param {string} [destination]
 */
const subsetLink = (reason, destination) =>
  linkHere({ reason, destination, cursor: undefined, page: undefined, "groups.page": undefined });

/**
 * @param {Snapshot} snapshot
 * @param {DeadLetterGroups} counts
 */
function groupSection({ status, user }, { total, reasons, groups }) {
  const current = param("reason");
  const filters = [
    { label: "All", count: number(total), href: subsetLink(), isCurrent: !current },
    ...Object.entries(reasons)
      .sort(([, a], [, b]) => b - a)
      .map(([reason, count]) => ({
        label: reason,
        count: number(count),
        href: subsetLink(reason),
        isCurrent: reason === current,
      })),
  ];
  const shown = groups.filter(({ reason }) => !current || reason === current);
  /** @param {DeadLetterGroup} group */
  const describe = ({ reason, destination, detail }) => [
    h("a", { href: subsetLink(reason, destination) }, destination || "No destination"),
    h("span.badge.slow", {}, reason),
    h("p.brief.note", { title: detail }, inlineCode(detail)),
  ];
  /** @param {DeadLetterGroup} group */
  const buttons = ({ reason, destination }) => {
    const { params: selection, subject } = subset(reason, destination);
    const target = { queue: status.dead_letter_queue, subject, selection };
    return user.admin && h("div.buttons", {}, repairButtons(status, target));
  };
  const table = pagedTable({
    id: "groups",
    items: shown,
    key: ({ reason, destination }) => `${reason} ${destination}`,
    urgency: [(group) => group.count],
    columns: [
      { heading: "Destination and reason", draw: describe, sortBy: (it) => it.destination },
      { heading: "#Count", draw: (it) => number(it.count), sortBy: (it) => it.count },
      {
        heading: "#Oldest",
        draw: (it) => it.oldest && localTime(it.oldest),
        sortBy: (it) => it.oldest ?? "",
      },
      { heading: "", draw: buttons },
    ],
  });
  return section("Groups", chips("Filter by reason", filters), shown.length > 0 && table);
}
