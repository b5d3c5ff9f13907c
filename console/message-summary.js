// Describes a message in a line or two, for a list and for the top of its own page.

import { bodyText } from "./body.js";
import { h } from "./dom.js";
import { localTime, size } from "./format.js";
import { link } from "./location.js";

const PREVIEW_LENGTH = 160;

/**
 * The position finds the message at once. The id is there to trace it after it has left.
 * @param {string} queue
 * @param {BrowsedMessage} message
 */
export function messageLink(queue, { position, id }) {
  // A very long id would make the link too long to use.
  return link(["message", queue, position], { id: id && id.length <= 256 ? id : undefined });
}

/** @param {BrowsedMessage} message */
export function preview(message) {
  const text = bodyText(message);
  if (text === undefined) return `(${size(message.size)} of binary data)`;
  return text.replace(/\s+/g, " ").trim().slice(0, PREVIEW_LENGTH) || "(blank)";
}

/** @param {BrowsedMessage} message */
export function messageBadges({ dead_letter, delivery_time, in_doubt }) {
  const isDelayed = delivery_time && Date.parse(delivery_time) > Date.now();
  return [
    dead_letter && h("span.badge.slow", {}, dead_letter.reason),
    isDelayed && h("span.badge.idle", {}, `delayed until ${localTime(delivery_time)}`),
    in_doubt && h("span.badge.slow", {}, "in doubt"),
  ];
}

/**
 * Says where a message is going, where it came from, its size and its time.
 * @param {BrowsedMessage} message
 */
export function summaryLine(message) {
  const { dead_letter, received_from } = message;
  const time = dead_letter?.time ?? message.context.put_time;
  const destination = dead_letter
    ? [dead_letter.queue, dead_letter.manager].filter(Boolean).join("@")
    : message.destination;
  const parts = [
    destination && `for ${destination}`,
    received_from && `from ${received_from}`,
    size(message.size),
    time && localTime(time),
  ];
  return parts.filter(Boolean).join(" · ");
}
