// Fetches the agent's state, and derives what the pages say about it.

import { get } from "./api.js";
import { count, duration } from "./format.js";

const HOUR_MS = 3600 * 1000;

/**
 * Fetches a snapshot. It requests only the samples that `previous` does not have.
 * @param {Snapshot | undefined} previous
 * @returns {Promise<Snapshot>}
 */
export async function fetchSnapshot(previous) {
  // This request is sent before the others, so that a wrong password is tried only once.
  const user = await get("user");
  const known = previous?.samples ?? [];
  /** @type {[Status, Routes, Samples]} */
  const [status, { routes }, history] = await Promise.all([
    get("status"),
    get("routes"),
    get("history", { after: known.at(-1)?.time }),
  ]);
  const all = [...known, ...history.samples];
  const samples = all.filter((sample) => sample.time > all[all.length - 1].time - HOUR_MS);
  return { status, user, routes, samples, interval: history.interval_s * 1000 };
}

/**
 * Returns a value of a sample, or undefined if it is unknown. A sample omits zeros. An
 * incomplete sample also omits its smallest values.
 * @param {Sample | undefined} sample
 * @param {Series} series
 * @param {string} key
 */
export function sampleValue(sample, series, key) {
  if (sample && Object.hasOwn(sample[series], key)) return sample[series][key];
  return sample?.complete ? 0 : undefined;
}

/**
 * @param {Snapshot} snapshot
 * @param {Series} series
 * @param {string} key
 */
export function latestValue({ status, samples }, series, key) {
  // No samples are taken while the store is closed, so the last one would be out of date.
  return status.store_open ? sampleValue(samples.at(-1), series, key) : undefined;
}

/**
 * Returns the channel's key in a sample.
 * @param {Channel} channel
 */
export const channelKey = (channel) => `${channel.name} ${channel.partner}`;

/** @param {Channel} channel */
export const channelLink = ({ name, partner }) =>
  `#/channel/${encodeURIComponent(name)}/${encodeURIComponent(partner)}`;

/**
 * @param {Status} status
 * @param {string} name
 */
export const queueLink = (status, name) =>
  name === status.dead_letter_queue ? "#/dead-letters" : `#/queue/${encodeURIComponent(name)}`;

/**
 * @param {Status} status
 * @param {string | null} name
 */
export const findQueue = (status, name) => status.queues.find((queue) => queue.name === name);

/** @param {Queue} queue */
export const holdsMessages = (queue) => !["remote", "alias", "topic"].includes(queue.type);

/**
 * Returns whether other partners have a channel of the same name.
 * @param {Status} status
 * @param {Channel} channel
 */
export const hasOtherPartners = (status, channel) =>
  status.channels.some((other) => other !== channel && other.name === channel.name);

/**
 * Returns the CSS class for a channel's health. A channel is healthy if it has no `reason`.
 * @param {Channel} channel
 */
export function health({ state, reason }) {
  if (!reason) return state === "running" ? "well" : "idle";
  return ["retrying", "stopped"].includes(state) ? "down" : "slow";
}

/** @param {Channel} channel */
export function stateLabel(channel) {
  if (health(channel) !== "idle") return channel.state;
  return channel.waiting ? "waiting" : "idle";
}

/**
 * Says why a channel moves no messages, and when it will try again.
 * @param {Channel} channel
 */
export function reasonText({ reason, next_retry_s }) {
  if (!reason || next_retry_s === null) return reason;
  return `${reason} (next retry in ${duration(Math.max(1, Math.ceil(next_retry_s)))})`;
}

/**
 * Lists what blocks puts or gets on a queue.
 * @param {Queue} queue
 */
export function queueBlockers(queue) {
  const blockers = [];
  if (queue.max_depth !== null && queue.depth >= queue.max_depth) blockers.push("full");
  if (queue.put_inhibited) blockers.push("puts inhibited");
  if (queue.get_inhibited) blockers.push("gets inhibited");
  return blockers;
}

/**
 * @typedef {object} Alert
 * @property {string} key
 * @property {string} health
 * @property {string} title
 * @property {string | null} [text]
 * @property {string} [link]
 */

/**
 * Lists everything that needs an operator's attention.
 * @param {Status} status
 * @returns {Alert[]}
 */
export function alerts(status) {
  const warnings = status.warnings.map((text, index) => ({
    key: `warning: ${index}`,
    health: status.store_open ? "slow" : "down",
    title: status.store_open ? "Warning" : "The store is not open",
    text,
  }));
  const channels = status.channels
    .filter((channel) => channel.reason)
    .map((channel) => {
      const partner = hasOtherPartners(status, channel) ? ` for partner ${channel.partner}` : "";
      return {
        key: channelKey(channel),
        health: health(channel),
        title: `Channel ${channel.name} is ${channel.state}${partner}`,
        text: reasonText(channel),
        link: channelLink(channel),
      };
    });
  const listeners = status.listeners
    .filter((listener) => listener.reason)
    .map((listener) => ({
      key: `listener: ${listener.protocol}`,
      health: "slow",
      title: `The ${listener.protocol.toUpperCase()} listener is refusing connections`,
      text: listener.reason,
    }));
  const queues = status.queues
    .filter((queue) => queueBlockers(queue).length > 0)
    .map((queue) => ({
      key: queue.name,
      health: "slow",
      title: `Queue ${queue.name}: ${queueBlockers(queue).join(", ")}`,
      text: holdsMessages(queue) ? `The queue has ${count(queue.depth, "message")}.` : null,
      link: queueLink(status, queue.name),
    }));
  return [...warnings, ...channels, ...listeners, ...queues];
}
